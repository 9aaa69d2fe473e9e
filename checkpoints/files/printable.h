/* Makes a text safe to show, whatever names from files it quotes. */
#ifndef LANEQUANT_PRINTABLE_H
#define LANEQUANT_PRINTABLE_H

/* Copies UTF-8, but spells as \xNN or \uNNNN all that a terminal might obey instead of showing:
 * controls, marks that hide or reorder text, and bytes that are not UTF-8. `out` needs four bytes
 * for each one of the text's. */
void make_printable(const char *text, char *out);

#endif
