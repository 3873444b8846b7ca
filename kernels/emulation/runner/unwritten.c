#include "emulation/runner/unwritten.h"

#include "emulation/runner/doubts.h"
#include "emulation/runner/faults.h"
#include "emulation/runner/sites.h"
#include "emulation/scheduler.h"

#include <limits.h>
#include <stdio.h>

// The other marks are the numbers of locals' names.
enum {
    SHARED = 1,
    NAMELESS = 2,
};

static const char *names[UCHAR_MAX + 1];
bool gn_has_read_junk;

static unsigned char mark_of(const char *local) {
    for (int mark = NAMELESS + 1; mark <= UCHAR_MAX; mark++) {
        if (!names[mark] || names[mark] == local) {
            names[mark] = local;
            return mark;
        }
    }
    return NAMELESS;
}

void gn_mark_unwritten(char *start, unsigned char *marks, size_t bytes, const char *local) {
    memset(start, GN_JUNK, bytes);
    memset(marks, local ? mark_of(local) : SHARED, bytes);
}

// A read that is only partly unwritten copies a struct, perhaps with its padding. That gets bytes
// of its own, which verdict.py can tell from the others.
static char other_junk(size_t index, size_t bytes, bool is_partial) {
    static const unsigned char for_copies[] = {
        [GN_ZERO] = 0, [GN_HIGHEST] = 0x7e, [GN_LOWEST] = 0xfe};
    static const uint64_t infinities[] = {
        [1] = 0x7f, [2] = 0x7c00, [4] = 0x7f800000, [8] = 0x7ff0000000000000};
    if (is_partial || gn_job->probe == GN_ZERO) {
        return (char)for_copies[gn_job->probe];
    }
    const size_t width = bytes == 1 || bytes == 2 || bytes == 8 ? bytes : 4;
    const uint64_t sign = (uint64_t)(gn_job->probe == GN_LOWEST) << (8 * width - 1);
    return (char)((infinities[width] | sign) >> 8 * (index % width));
}

static void describe(char *text, unsigned char mark, unsigned site) {
    const gn_xyz thread = gn_runners_thread.thread;
    const gn_xyz block = gn_runners_thread.block;
    (void)snprintf(text, GN_FINDING_BYTES,
                   ": thread (%u, %u, %u) of block (%u, %u, %u) reads %s%s%.100s%s, which %s has "
                   "written, and the result depends on it. %s",
                   thread.x, thread.y, thread.z, block.x, block.y, block.z,
                   mark == SHARED ? "shared memory" : "the local variable", names[mark] ? " " : "",
                   names[mark] ? names[mark] : "", gn_sites[site].calls,
                   mark == SHARED ? "no thread of its block" : "nothing",
                   mark == SHARED ? "Shared memory does not start as zeros: write it first."
                                  : "Give it an initial value.");
}

void gn_read_unwritten(char *address, unsigned char *marks, size_t bytes, gn_access_kind kind,
                       uintptr_t instruction) {
    size_t unwritten = 0;
    unsigned char mark = 0;
    for (size_t i = 0; i < bytes; i++) {
        if (marks[i] && (unsigned char)address[i] != GN_JUNK) {
            // A call has returned a struct there, which g++ does not report.
            memset(marks, 0, bytes);
            return;
        }
        unwritten += marks[i] != 0;
        mark = mark ? mark : marks[i];
    }
    if (!unwritten) {
        return;
    }
    gn_has_read_junk = true;
    const unsigned site = gn_site_of(instruction);
    char *text = gn_add_doubt((gn_doubt){.kind = GN_UNWRITTEN, .read = site});
    if (text) {
        describe(text, mark, site);
    }
    if (gn_job->probe < GN_ZERO || !gn_is_suspect(instruction)) {
        return;
    }
    for (size_t i = 0; i < bytes; i++) {
        if (marks[i] && (kind == GN_ATOMIC || mark != SHARED)) {
            // By the next access, a local's bytes may be another's.
            address[i] = other_junk(i, bytes, unwritten < bytes);
        } else if (marks[i]) {
            gn_lend(address + i, other_junk(i, bytes, unwritten < bytes));
        }
    }
}
