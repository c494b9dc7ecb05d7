/* Prints all that it takes in, so that a recorded test can be compared with the start that it came from.
 * An argument is a file to print, "-" for stdin, -oFILE to write, -iFILE to change in place, or -dFOLDER to list.
 * A line "include NAME" prints the file NAME beside the one that is being read. */
#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void print_file(const char *path) {
    FILE *file = strcmp(path, "-") == 0 ? stdin : fopen(path, "r");
    char line[256], name[256], beside[1024];
    if (!file)
        exit(3);
    while (fgets(line, sizeof line, file)) {
        fputs(line, stdout);
        if (sscanf(line, "include %255s", name) == 1) {
            const char *slash = strrchr(path, '/');
            snprintf(beside, sizeof beside, "%.*s%s", slash ? (int)(slash + 1 - path) : 0, path, name);
            print_file(beside);
        }
    }
}

static void write_file(const char *path) {
    FILE *file = fopen(path, "w");
    if (!file || fputs("written\n", file) < 0 || fclose(file) != 0)
        exit(4);
    print_file(path);
}

static void print_folder(const char *path) {
    char inner[1024];
    DIR *folder = opendir(path);
    for (struct dirent *entry; folder && (entry = readdir(folder));) {
        snprintf(inner, sizeof inner, "%s/%s", path, entry->d_name);
        if (entry->d_name[0] != '.')
            print_file(inner);
    }
}

int main(int argc, char **argv) {
    if (getenv("STYLE"))
        printf("style %s\n", getenv("STYLE"));
    if (getenv("RULES"))
        print_file(getenv("RULES"));
    if (getenv("TOKEN") && !*getenv("TOKEN"))
        return 5;
    for (int index = 1; index < argc; index++) {
        const char *word = argv[index];
        if (strncmp(word, "-i", 2) == 0)
            print_file(word + 2);
        if (strncmp(word, "-i", 2) == 0 || strncmp(word, "-o", 2) == 0)
            write_file(word + 2);
        else if (strncmp(word, "-d", 2) == 0)
            print_folder(word + 2);
        else
            print_file(word);
    }
    return 0;
}
