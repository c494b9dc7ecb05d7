/* No options.
 * Right: compiled as C++, or a clear refusal */
namespace n { int f(int x){ if (x > 1) return 3; return 4; } }
