// The program that runs a launch of a user's kernel once, so that no fault reaches the interpreter:
//
//     runner <the kernel's library> <the job>
//
// The job is a file in memory from gpunum/_module/emulate.py: a header, and copies of the
// arguments. The standard input has each variable's size and bytes, or a zero for its initial
// value. After a success, each one's size, whether it changed, and its bytes are appended to the
// job.
#include "emulation/runner/doubts.h"
#include "emulation/runner/faults.h"
#include "emulation/runner/job.h"
#include "emulation/runner/library.h"
#include "emulation/runner/regions.h"
#include "emulation/runner/sites.h"
#include "emulation/runner/steps.h"
#include "emulation/runner/workers.h"

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    MOST_PARAMETERS = 1 << 15
};

static void *addresses[MOST_PARAMETERS];
static void *arguments[MOST_PARAMETERS];
static gn_history *histories[MOST_PARAMETERS];

// Arrays that overlap, such as the same one twice, share their history. They have none if all their
// pointers are const.
static void add_history(int number) {
    const gn_parameter *all = gn_job->parameter;
    int64_t start = all[number].offset;
    int64_t end = start + all[number].bytes;
    for (int i = 0; i < gn_job->count; i++) {
        const int64_t own_end = all[i].offset + all[i].bytes;
        if (all[i].offset < end && own_end > start && (all[i].offset < start || own_end > end)) {
            start = all[i].offset < start ? all[i].offset : start;
            end = own_end > end ? own_end : end;
            i = -1;
        }
    }
    int64_t grain = 0;
    for (int i = 0; i < gn_job->count; i++) {
        grain |= all[i].offset >= start && all[i].offset < end ? all[i].grain : 0;
    }
    gn_history *made =
        grain ? gn_new_history((char *)gn_job + start, end - start, grain, false) : NULL;
    for (int i = 0; i < gn_job->count; i++) {
        histories[i] = all[i].offset >= start && all[i].offset < end ? made : histories[i];
    }
}

static void take_arguments(const gn_emulated_kernel *kernel) {
    for (int i = 0; i < kernel->parameters; i++) {
        const gn_parameter *given = &gn_job->parameter[i];
        const size_t bytes = given->is_array ? sizeof(void *) : (size_t)given->bytes;
        if (kernel->parameters != gn_job->count || kernel->parameter_bytes[i] != bytes) {
            errx(EXIT_FAILURE, "parameter %d has another size for the host's compiler", i + 1);
        }
        addresses[i] = (char *)gn_job + given->offset;
        arguments[i] = given->is_array ? (void *)&addresses[i] : addresses[i];
        if (given->is_array && !histories[i]) {
            add_history(i);
        }
        gn_add_region(addresses[i], given->bytes, given->is_array ? i + 1 : GN_OTHER_MEMORY,
                      histories[i]);
    }
    gn_add_region((void *)addresses, gn_job->count * sizeof(void *), GN_OTHER_MEMORY, NULL);
    gn_add_region((void *)arguments, gn_job->count * sizeof(void *), GN_OTHER_MEMORY, NULL);
    gn_add_region(&gn_runners_thread, sizeof gn_runners_thread, GN_OTHER_MEMORY, NULL);
    gn_add_region(gn_dynamic_shared, gn_job->shared_bytes, GN_DYNAMIC_SHARED, NULL);
}

// Returns the values of all, one after another.
static char *read_variables(const gn_emulated_variable *variables) {
    char *values = NULL;
    size_t length = 0;
    FILE *copies = open_memstream(&values, &length);
    bool ok = copies != NULL;
    for (const gn_emulated_variable *each = variables; ok && each < variables + gn_job->variables;
         each++) {
        uint64_t bytes = 0;
        ok = fread(&bytes, sizeof bytes, 1, stdin) == 1 &&
             (!bytes || bytes == each->bytes || !each->bytes);
        void *value = each->bytes ? (void *)each->address : gn_reserve(bytes, false);
        ok = ok && fread(value, 1, bytes, stdin) == bytes &&
             fwrite(value, 1, each->bytes, copies) == each->bytes;
    }
    if (!ok || fclose(copies) != 0) {
        errx(EXIT_FAILURE, "a variable has another size for the host's compiler");
    }
    return values;
}

static bool write_variables(const gn_emulated_variable *variables, const char *before, FILE *file) {
    bool ok = fseek(file, 0, SEEK_END) == 0;
    for (const gn_emulated_variable *each = variables; ok && each < variables + gn_job->variables;
         each++) {
        const void *now = each->bytes ? (const void *)each->address : before;
        const uint64_t facts[] = {each->bytes, memcmp(now, before, each->bytes) != 0};
        ok = fwrite(facts, sizeof facts, 1, file) == 1 &&
             fwrite(now, 1, each->bytes, file) == each->bytes;
        before += each->bytes;
    }
    return ok;
}

int main(int count, char **words) {
    gn_follow(getppid());
    FILE *file = count == 3 ? fopen(words[2], "r+b") : NULL;
    if (!file) {
        err(EXIT_FAILURE, "the emulator cannot open the arguments");
    }
    gn_map_job(fileno(file));
    gn_prepare_order();
    gn_prepare_sites();
    gn_prepare_doubts();
    gn_prepare_steps();
    const gn_library library = gn_open_library(words[1]);
    take_arguments(library.kernel);
    char *before = read_variables(library.variables);
    const bool ok = gn_run_workers(library.kernel, arguments) &&
                    write_variables(library.variables, before, file);
    gn_report_doubts();
    free(before);
    return fclose(file) == 0 && ok ? EXIT_SUCCESS : EXIT_FAILURE;
}
