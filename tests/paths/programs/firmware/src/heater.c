#include "board.h"

static unsigned faults;

static int regulate(heater_mode mode, int *celsius) {
    uint16_t raw;
    if (mode == MODE_OFF) return 0;
    if (adc_read(2, &raw) != 0) {
        faults++;
        return -1;
    }
    *celsius = to_celsius(raw);
    if (*celsius < target_celsius) {
        relay_set(1);
        return 1;
    }
    return 0;
}

int main(void) {
    for (int celsius;; watchdog_reset())
        if (millis() % 100 == 0) regulate(MODE_ECO, &celsius);
}
