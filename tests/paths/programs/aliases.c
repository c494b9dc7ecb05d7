/* Accesses whose place depends on the input. */
#include <stddef.h>

struct node { int value; struct node *next; };
struct tree { int key; struct tree *left, *right; };

int thrice(const unsigned char a[4], const unsigned char b[4], const unsigned char c[4], int i) {
    if (a[b[c[i]]] == 3) return b[c[i]] == c[i] ? 2 : 1;
    return 0;
}

int write_through(int a[4], const int b[4], int i, int j) {
    a[b[i]] = 5;
    a[b[j]] = 6;
    if (a[b[i]] == 5) return i == j ? -1 : 1;
    return i == j ? 2 : 3;
}

int same_object(int *p, int *q) {
    if (!p || !q) return -1;
    *p = 1;
    *q = 2;
    if (*p == 2) return 1;
    return 0;
}

int length(const struct node *list) {
    int count = 0;
    for (; list; list = list->next) count++;
    return count;
}

int has_no_cycle(const struct node *list) {
    for (int steps = 0; list && steps < 4; steps++) list = list->next;
    return list == NULL;
}

int find(const struct tree *tree, int key) {
    for (int level = 0; tree && level < 2; level++) {
        if (key == tree->key) return 1;
        tree = key < tree->key ? tree->left : tree->right;
    }
    return 0;
}

int grid(const int cells[3][5], int row, int column) {
    if (cells[row][column] > cells[2 - row][4 - column]) return 1;
    if (row == 1 && column == 2) return 2;
    return 0;
}

int rows(int which, int at) {
    static const int first[2] = {1, 2}, second[3] = {3, 4, 5};
    const int *const all[2] = {first, second};
    if (all[which][at] == 5) return 1;
    return 0;
}

int height(const struct tree *tree) {
    if (!tree) return 0;
    int left = height(tree->left), right = height(tree->right);
    if (left > right) return left + 1;
    return right + 1;
}

int option(int count, char **words) {
    if (count < 2) return 0;
    return words[1][0] == '-' && words[1][1] != words[0][0] ? 2 : 1;
}
