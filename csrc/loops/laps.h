// Repeats a recorded loop with no Python in it. Its rounds must all take the same steps, which its
// kernel's translation has shown. They are cut into laps, each of which is a segment. Once two laps
// differ in nothing but their stores, the second is launched again for all the rounds that are
// left.
#pragma once

#include "loops/site.h"

void gnlp_begin_laps(gnlp_entry *entry, gnlp_variant *variant);
// At the head of each round, until they end. It may move the entry's round on.
bool gnlp_go_on_with_laps(gnlp_entry *entry);
void gnlp_end_laps(gnlp_entry *entry);
