// Leaves functions by exceptions and by long jumps.
#include <csetjmp>
#include <iostream>
#include <map>
#include <stdexcept>
#include <string>

static std::jmp_buf landing;

extern "C" __attribute__((noipa)) void leave_by_throw(const std::string &word) {
    std::string message = "the unwinder must free this copy of " + word;
    throw std::runtime_error(message);
}

extern "C" __attribute__((noipa)) void leave_by_jump(int value) { std::longjmp(landing, value); }

int main() {
    std::map<std::string, double> values;
    for (std::string word; std::cin >> word;) {
        try {
            if ((values[word] = std::stod(word)) > 5) leave_by_throw(word);
        } catch (const std::exception &error) {
            std::cout << error.what() << '\n';
        }
    }
    if (setjmp(landing) == 0) leave_by_jump(1);
    for (const auto &[word, value] : values) std::cout << word << ' ' << value << '\n';
}
