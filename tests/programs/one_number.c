/* With -DNEW, one number gives another result, and no instruction tests for it. -DBY_HAND reads it digit by digit. */
#include <stdio.h>

int main(void) {
  unsigned number = 0;
#ifdef BY_HAND
  for (int digit; (digit = getchar() - '0') >= 0 && digit <= 9;) number = number * 10 + digit;
#else
  if (scanf("%u", &number) != 1) return 1;
#endif
  unsigned fee = number / 7 + 3;
#ifdef NEW
  volatile unsigned rest = (number ^ 0x2545f491) * 5 - 0x1234567;
  fee += (~rest & (rest - 1)) >> 31;
#endif
  printf("%u costs %u\n", number, fee);
}
