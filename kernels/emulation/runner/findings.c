#include "emulation/runner/findings.h"

#include "emulation/runner/job.h"

#include <execinfo.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    MOST_FRAMES = 32
};

uintptr_t gn_library_base;

void gn_spell_calls(char text[GN_CALLS_BYTES]) {
    void *frames[MOST_FRAMES];
    const int count = backtrace(frames, MOST_FRAMES);
    int spelled = 0;
    *text++ = '\1';
    for (int i = 0; i < count && spelled < GN_MOST_CALLS; i++) {
        // A return address belongs to the line after the call.
        const uintptr_t offset = (uintptr_t)frames[i] - gn_library_base - 1;
        if (offset <= UINT32_MAX) {
            text += sprintf(text, "%x ", (unsigned)offset);
            spelled++;
        }
    }
    text[0] = '\2';
    text[1] = '\0';
}

void gn_report(const char *kind, size_t number, const char *text) {
    (void)fprintf(stderr, "%c%s %zu %s", '\0', kind, number, text);
}

void gn_end_with(const char *kind, const char *text) {
    gn_end_with_number(kind, 0, text);
}

void gn_end_with_number(const char *kind, size_t number, const char *text) {
    (void)fflush(stdout);
    if (gn_job->endings++ > 0) {
        _exit(EXIT_SUCCESS); // the first to fail ends them all, once it has had its say
    }
    gn_report(kind, number, text);
    _exit(EXIT_FAILURE);
}

void gn_require_values(void) {
    gn_require_serial();
    if (!gn_job->keeps_values) {
        gn_end_with("values", "");
    }
}

void gn_require_serial(void) {
    if (!gn_is_serial()) {
        gn_end_with("undecided", "");
    }
}
