/* A list of HiFloat8's binades, from 2^-24 up. The encoders build their tables from it. An entry is
 * X(the binade's first code, the next binade's first code, half the step between its codes).
 *
 * Half a step is counted in sixteenths of the binade. It is 16 just under the least denormal, where
 * the implicit one decides the rounding, and 0 where all values get the same code. */
#ifndef LQ_CODECS_HIF8_BINADES_H
#define LQ_CODECS_HIF8_BINADES_H

// clang-format off
#define HIF8_BINADES(X)                                                                        \
    /* 2^-24 */ X(0x00, 0x00, 0) X(0x00, 0x01, 16)                                             \
    /* 2^-22 */ X(0x01, 0x02, 8) X(0x02, 0x03, 8) X(0x03, 0x04, 8) X(0x04, 0x05, 8)            \
    /* 2^-18 */ X(0x05, 0x06, 8) X(0x06, 0x07, 8) X(0x07, 0x7E, 8)                             \
    /* 2^-15 */ X(0x7E, 0x7C, 4) X(0x7C, 0x7A, 4) X(0x7A, 0x78, 4) X(0x78, 0x76, 4)            \
    /* 2^-11 */ X(0x76, 0x74, 4) X(0x74, 0x72, 4) X(0x72, 0x70, 4) X(0x70, 0x5C, 4)            \
    /* 2^-7  */ X(0x5C, 0x58, 2) X(0x58, 0x54, 2) X(0x54, 0x50, 2) X(0x50, 0x38, 2)            \
    /* 2^-3  */ X(0x38, 0x30, 1) X(0x30, 0x18, 1) X(0x18, 0x08, 1)                             \
    /* 2^0   */ X(0x08, 0x10, 1) X(0x10, 0x20, 1) X(0x20, 0x28, 1) X(0x28, 0x40, 1)            \
    /* 2^4   */ X(0x40, 0x44, 2) X(0x44, 0x48, 2) X(0x48, 0x4C, 2) X(0x4C, 0x60, 2)            \
    /* 2^8   */ X(0x60, 0x62, 4) X(0x62, 0x64, 4) X(0x64, 0x66, 4) X(0x66, 0x68, 4)            \
    /* 2^12  */ X(0x68, 0x6A, 4) X(0x6A, 0x6C, 4) X(0x6C, 0x6E, 4) X(0x6E, 0x6F, 4)            \
    /* 2^16  */ X(0x6F, 0x6F, 0)
// clang-format on

enum { HIF8_BINADE_OF_ONE = 24, HIF8_OVERFLOW_BINADE = 40, HIF8_INFINITY = 0x6F };

#endif
