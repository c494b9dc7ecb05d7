#include "board.h"

int16_t target_celsius = 20;

int to_celsius(uint16_t raw) {
    if (raw > ADC_MAX) return -273;
    return raw / 8 - 40;
}
