#include "emulation/runner/sites.h"

#include "emulation/runner/history.h"
#include "emulation/runner/job.h"

enum {
    COUNT = 1 << GN_SITE_BITS,
    MOST_TRIES = 64,
};

gn_access_site *gn_sites;

void gn_prepare_sites(void) {
    gn_sites = gn_reserve(COUNT * sizeof *gn_sites, true);
}

unsigned gn_site_of(uintptr_t instruction) {
    for (unsigned i = 0; gn_is_serial() && i < MOST_TRIES; i++) {
        const unsigned number = 1 + (instruction - gn_library_base + i) % (COUNT - 1);
        gn_access_site *site = &gn_sites[number];
        if (!site->instruction) {
            site->instruction = instruction;
            gn_spell_calls(site->calls);
        }
        if (site->instruction == instruction) {
            return number;
        }
    }
    return 0;
}
