/* Options: --compile-commands, with `arm-none-eabi-gcc -mcpu=cortex-m4 -mthumb -c` for this file
 * Right: tests that return 1 and 2, or a warning that host types were used */
int f(unsigned long now, unsigned long start, char c){
  if (now <= 0xffffffffUL && start <= 0xffffffffUL && now + start < now) return 1; /* wraps on Cortex-M */
  if (c == 200) return 2; /* char is unsigned on ARM */
  return 0;
}
