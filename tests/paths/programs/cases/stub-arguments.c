/* Options: --stub set_pwm
 * Right: tests.c fails once set_pwm(100) is changed to set_pwm(0) */
void set_pwm(int duty);
void f(int t){ if (t > 80) set_pwm(100); else set_pwm(20); }
