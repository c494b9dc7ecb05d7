// An exception that nothing catches, thrown from an inlined method.
#include <cstdio>
#include <stdexcept>

namespace store {
struct Shelf {
    __attribute__((always_inline)) int take(int index) const {
        if (index == '!')
            throw std::out_of_range("no such item");
        return index;
    }
};

__attribute__((noinline)) int serve(const Shelf &shelf) { return shelf.take(std::getchar()); }
} // namespace store

int main() { return store::serve(store::Shelf()) == 0; }
