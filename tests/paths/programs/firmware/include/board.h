#include <stdint.h>

typedef enum { MODE_OFF, MODE_ECO, MODE_BOOST } heater_mode;

int adc_read(uint8_t channel, uint16_t *value);
uint32_t millis(void);
void relay_set(int on);
void watchdog_reset(void);

extern int16_t target_celsius;
int to_celsius(uint16_t raw);
