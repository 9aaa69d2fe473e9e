/* What a conversion tells its user. */
#ifndef LANEQUANT_SUMMARY_H
#define LANEQUANT_SUMMARY_H

#include "convert/extras.h"
#include "convert/shards.h"

/* For --dry-run: one line for each weight. */
void print_plan(const plan *p, const extras *others, json_t *replaced);
void print_summary(const plan *p, const extras *others, const written *total, double seconds);

#endif
