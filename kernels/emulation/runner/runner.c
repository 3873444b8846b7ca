// The program that runs one launch of a user's kernel, so that no fault reaches the interpreter:
//
//     runner <the kernel's library> <the job>
//
// The job is a file in memory from gpunum/_module/emulate.py: a header, and copies of the
// arguments. The standard input has each variable's size and bytes, or a zero for its initial
// value. After a success, each one's size, whether it changed, and its bytes are appended to the
// job.
#include "emulation/runner/faults.h"
#include "emulation/runner/library.h"
#include "emulation/runner/regions.h"
#include "emulation/scheduler.h"

#include <err.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    MOST_PARAMETERS = 1 << 15,
    SHARED_ROOM = 1 << 20, // far more than a GPU has, so that nothing else lies just past the end
};

typedef struct {
    int64_t is_array; // the kernel gets the address of these bytes, and else the bytes themselves
    int64_t offset;
    int64_t bytes;
} parameter;

typedef struct {
    _Atomic uint64_t next_block;
    _Atomic int64_t failures;
    int64_t grid[3];
    int64_t block[3];
    int64_t shared_bytes;
    int64_t workers;
    int64_t count;
    parameter parameter[];
} job_header;

// NOLINTNEXTLINE(misc-use-internal-linkage): the kernel's library takes it from here
_Alignas(1024) char gn_dynamic_shared[SHARED_ROOM];

static job_header *job;
static void *addresses[MOST_PARAMETERS];
static void *arguments[MOST_PARAMETERS];

static void take_arguments(const gn_emulated_kernel *kernel) {
    for (int i = 0; i < kernel->parameters; i++) {
        const parameter *given = &job->parameter[i];
        const size_t bytes = given->is_array ? sizeof(void *) : (size_t)given->bytes;
        if (kernel->parameters != job->count || kernel->parameter_bytes[i] != bytes) {
            errx(EXIT_FAILURE, "parameter %d has another size for the host's compiler", i + 1);
        }
        addresses[i] = (char *)job + given->offset;
        arguments[i] = given->is_array ? (void *)&addresses[i] : addresses[i];
        gn_add_region(addresses[i], given->bytes, given->is_array ? i + 1 : GN_OTHER_MEMORY);
    }
    gn_add_region((void *)addresses, job->count * sizeof(void *), GN_OTHER_MEMORY);
    gn_add_region((void *)arguments, job->count * sizeof(void *), GN_OTHER_MEMORY);
    gn_add_region(&gn_runners_thread, sizeof gn_runners_thread, GN_OTHER_MEMORY);
    gn_add_region(gn_dynamic_shared, job->shared_bytes, GN_DYNAMIC_SHARED);
}

// Returns the values of all, one after another.
static char *read_variables(const gn_emulated_variable *variables) {
    char *values = NULL;
    size_t length = 0;
    FILE *copies = open_memstream(&values, &length);
    bool ok = copies != NULL;
    for (const gn_emulated_variable *each = variables; ok && each->address; each++) {
        uint64_t bytes = 0;
        ok = fread(&bytes, sizeof bytes, 1, stdin) == 1 &&
             (!bytes ||
              (bytes == each->bytes && fread((void *)each->address, bytes, 1, stdin) == 1)) &&
             fwrite((void *)each->address, each->bytes, 1, copies) == 1;
    }
    if (!ok || fclose(copies) != 0) {
        errx(EXIT_FAILURE, "a variable has another size for the host's compiler");
    }
    return values;
}

static bool write_variables(const gn_emulated_variable *variables, const char *before, FILE *file) {
    bool ok = true;
    for (const gn_emulated_variable *each = variables; ok && each->address; each++) {
        const void *now = (const void *)each->address;
        const uint64_t facts[] = {each->bytes, memcmp(now, before, each->bytes) != 0};
        ok = fwrite(facts, sizeof facts, 1, file) == 1 && fwrite(now, each->bytes, 1, file) == 1;
        before += each->bytes;
    }
    return ok;
}

// In order, so that a block which waits for an earlier one never waits for long.
static bool take_block(uint64_t *block) {
    gn_fill_static_shared(GN_JUNK);
    *block = job->next_block++;
    return *block < (uint64_t)job->grid[0] * job->grid[1] * job->grid[2];
}

static int work(const gn_library *library) {
    const gn_emulated_launch launch = {.kernel = library->kernel,
                                       .arguments = arguments,
                                       .grid_size = {job->grid[0], job->grid[1], job->grid[2]},
                                       .block_size = {job->block[0], job->block[1], job->block[2]},
                                       .shared_bytes = job->shared_bytes};
    char complaint[GN_COMPLAINT_BYTES];
    (void)setvbuf(stdout, NULL, _IOLBF, 0); // so that workers do not cut into each other's lines
    gn_catch_traps();
    const bool ok = gn_emulate_blocks(&launch, gn_dynamic_shared, take_block, complaint);
    (void)fflush(stdout);
    if (!ok && job->failures++ == 0) {
        gn_report(complaint, library->base);
        return EXIT_FAILURE;
    }
    return EXIT_SUCCESS; // the first to fail ends them all
}

// A process dies with its parent, so that an endless kernel does not outlive the call.
static void follow(pid_t parent) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent) {
        _exit(EXIT_FAILURE);
    }
}

static bool run_workers(const gn_library *library) {
    const pid_t runner = getpid();
    (void)signal(SIGCHLD, SIG_DFL); // ignoring it is inherited, and would hide how they ended
    for (int i = 0; i < job->workers; i++) {
        const pid_t child = fork();
        if (child < 0) {
            err(EXIT_FAILURE, "the emulator cannot start a worker");
        }
        if (child == 0) {
            follow(runner);
            _exit(work(library));
        }
    }
    int ending = 0;
    for (int left = (int)job->workers; left > 0 && ending == 0; left--) {
        wait(&ending);
    }
    if (WIFSIGNALED(ending)) {
        errx(EXIT_FAILURE, "a worker was ended by a signal: %s", strsignal(WTERMSIG(ending)));
    }
    return ending == 0;
}

int main(int count, char **words) {
    follow(getppid());
    FILE *file = count == 3 ? fopen(words[2], "r+b") : NULL;
    job = file && fseek(file, 0, SEEK_END) == 0
              ? mmap(NULL, ftell(file), PROT_READ | PROT_WRITE, MAP_SHARED, fileno(file), 0)
              : MAP_FAILED;
    if (job == MAP_FAILED) {
        err(EXIT_FAILURE, "the emulator cannot map the arguments");
    }
    const gn_library library = gn_open_library(words[1]);
    take_arguments(library.kernel);
    char *before = read_variables(library.variables);
    const bool ok = run_workers(&library) && write_variables(library.variables, before, file);
    free(before);
    return fclose(file) == 0 && ok ? EXIT_SUCCESS : EXIT_FAILURE;
}
