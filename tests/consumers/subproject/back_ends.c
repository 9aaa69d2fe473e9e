/* Prints the back end that the library chooses, and then all that it could. */
#include <lanequant.h>
#include <stdio.h>

int main(void) {
    lq_isa isa;
    if (lq_isa_in_use(NULL, &isa, NULL)) return 1;
    printf("%s:", lq_isa_name(isa));
    for (isa = LQ_ISA_PORTABLE; lq_isa_name(isa); isa++)
        if (lq_isa_available(isa)) printf(" %s", lq_isa_name(isa));
    printf("\n");
    return 0;
}
