#include "habit.h"
#include <locale.h>
#include <wchar.h>
#include <wctype.h>

/* Eight bytes for the check, and then a lower-case letter from outside ASCII. */
int main(void) {
    char bytes[16] = {0};
    wchar_t letter;
    if (!setlocale(LC_ALL, "C.UTF-8") || read(0, bytes, sizeof bytes) < 10)
        return 1;
    return mbrtowc(&letter, bytes + 8, 8, NULL) != 2 || !iswlower(letter) || check(bytes);
}
