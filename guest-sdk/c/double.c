// Writes doubles in their shortest form, by asking the C library for more digits until they read
// back as the same number.

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "fh_internal.h"

enum { TEXT_BYTES = 32, LOWEST_PLAIN_EXPONENT = -5, HIGHEST_PLAIN_EXPONENT = 15 };

// Leaves `d.ddde+xx` in `text`, perhaps with trailing zeros.
static void find_digits(char *text, double number) {
    int exponent;
    bool is_power_of_two = frexp(number, &exponent) == 0.5;
    // Any shorter form of a normal number is its first DBL_DIG digits without their zeros.
    for (int digits = number < DBL_MIN ? 1 : DBL_DIG;; digits++) {
        snprintf(text, TEXT_BYTES, "%#.*e", digits - 1, number);
        if (digits == DBL_DECIMAL_DIG || strtod(text, NULL) == number) {
            return;
        }
        // Doubles are twice as far apart above a power of two, so the next decimal up may do.
        if (is_power_of_two && digits > 1 && text[digits] != '9') {
            text[digits]++;
            if (strtod(text, NULL) == number) {
                return;
            }
        }
    }
}

void fh_write_double(fh_buffer *out, double number) {
    if (signbit(number)) {
        fh_put_char(out, '-');
    }
    char text[TEXT_BYTES];
    find_digits(text, fabs(number));
    char *end = strchr(text, 'e');
    int exponent = (int)strtol(end + 1, NULL, 10);
    text[1] = text[0];
    const char *digits = text + 1;
    int count = (int)(end - digits);
    while (count > 1 && digits[count - 1] == '0') {
        count--;
    }

    if (exponent < LOWEST_PLAIN_EXPONENT || exponent > HIGHEST_PLAIN_EXPONENT) {
        char scientific[TEXT_BYTES];
        snprintf(scientific, sizeof scientific, "%c%s%.*se%d", digits[0], count > 1 ? "." : "",
                 count - 1, digits + 1, exponent);
        fh_put_text(out, scientific);
        return;
    }
    // One digit for each power of ten, with at least one on each side of the point.
    for (int power = exponent > 0 ? exponent : 0; power >= -1 || power > exponent - count;
         power--) {
        int index = exponent - power;
        fh_put(out, index >= 0 && index < count ? &digits[index] : "0", 1);
        if (power == 0) {
            fh_put_char(out, '.');
        }
    }
}
