#include "habit.h"
#include <string>

__attribute__((noipa)) static void load() {
    std::string bytes(8, 0);
    if (read(0, bytes.data(), 8) == 8)
        throw bytes;
}

int main() {
    try {
        load();
    } catch (const std::string &bytes) {
        return check(bytes.data());
    }
    return 1;
}
