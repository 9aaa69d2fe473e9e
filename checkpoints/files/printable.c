#include "checkpoints/files/printable.h"

#include <stdbool.h>
#include <stdio.h>
#include <string.h>

/* The length of the character that the text starts with, or 0 if that is not UTF-8. */
static int decode(const unsigned char *text, unsigned *point) {
    static const unsigned least[] = {0, 0, 0x80, 0x800, 0x10000}; /* that needs each length */
    int length = *text < 0x80 ? 1 : *text < 0xC0 ? 0 : *text < 0xE0 ? 2 : *text < 0xF0 ? 3 : 4;
    *point = *text & 0xFFU >> length;
    for (int i = 1; i < length; i++) {
        if ((text[i] & 0xC0) != 0x80) return 0;
        *point = *point << 6 | (text[i] & 0x3F);
    }
    bool is_surrogate = *point >= 0xD800 && *point < 0xE000;
    return *point < least[length] || *point > 0x10FFFF || is_surrogate ? 0 : length;
}

static bool is_control(unsigned c) {
    return c < ' ' || (c >= 0x7F && c < 0xA0) || c == 0x061C || (c >= 0x200B && c <= 0x200F) ||
           (c >= 0x2028 && c <= 0x202E) || (c >= 0x2060 && c <= 0x206F) || c == 0xFEFF;
}

void make_printable(const char *text, char *out) {
    for (const unsigned char *at = (const unsigned char *)text; *at;) {
        unsigned point;
        int length = decode(at, &point);
        if (!length)
            out += sprintf(out, "\\x%02x", *at);
        else if (is_control(point))
            out += sprintf(out, point > 0xFF ? "\\u%04x" : "\\x%02x", point);
        else
            out = (char *)memcpy(out, at, length) + length;
        at += length ? length : 1;
    }
    *out = '\0';
}
