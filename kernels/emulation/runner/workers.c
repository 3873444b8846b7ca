#include "emulation/runner/workers.h"

#include "emulation/runner/accesses.h"
#include "emulation/runner/faults.h"
#include "emulation/runner/findings.h"
#include "emulation/runner/job.h"
#include "emulation/runner/order.h"
#include "emulation/runner/regions.h"
#include "emulation/runner/steps.h"
#include "emulation/scheduler.h"

#include <err.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    MOST_PARKED = 512,
    SPINS_BEFORE_PARKING = 16,
};

static gn_emulated_launch launch;
static int spins;

static bool take_block(uint64_t *block) {
    const uint64_t taken = gn_job->next_block++;
    if (taken >= gn_block_count()) {
        return false;
    }
    *block = gn_job->is_reversed ? gn_block_count() - 1 - taken : taken;
    spins = 0;
    gn_order_block(*block);
    gn_clear_shared();
    gn_block_starts();
    return true;
}

static void park(void) {
    (void)raise(SIGSTOP);
}

static void on_spin(void) {
    if (++spins % SPINS_BEFORE_PARKING != 0) {
        return;
    }
    // A block may rely on all earlier ones to have started.
    if (!gn_is_serial() || gn_job->is_reversed) {
        gn_end_with("undecided", "");
    }
    gn_order_parking(park);
}

static int work(int number) {
    static const gn_observer observer = {.next_block = take_block,
                                         .thread_resumes = gn_thread_resumes,
                                         .thread_pauses = gn_thread_pauses,
                                         .next_lanes = gn_next_lanes,
                                         .lanes_meet = gn_order_lanes,
                                         .barrier_opens = gn_order_barrier,
                                         .block_spins = on_spin};
    char complaint[GN_COMPLAINT_BYTES];
    if (gn_job->seconds) {
        setrlimit(RLIMIT_CPU, &(struct rlimit){gn_job->seconds, gn_job->seconds});
    }
    (void)setvbuf(stdout, NULL, _IOLBF, 0); // so that workers do not cut into each other's lines
    gn_catch_traps();
    gn_start_clock(number);
    if (!gn_emulate_blocks(&launch, gn_dynamic_shared, &observer, complaint)) {
        gn_end_with("fault", complaint);
    }
    (void)fflush(stdout);
    return EXIT_SUCCESS;
}

void gn_follow(pid_t parent) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent) {
        _exit(EXIT_FAILURE);
    }
}

static pid_t start_worker(int number) {
    const pid_t runner = getpid();
    const pid_t child = fork();
    if (child < 0) {
        err(EXIT_FAILURE, "the emulator cannot start a worker");
    }
    if (child == 0) {
        gn_follow(runner);
        _exit(work(number));
    }
    return child;
}

// Each of these two returns the status of the first worker that fails, or zero.

static int run_side_by_side(void) {
    for (int i = 0; i < gn_job->workers; i++) {
        start_worker(i);
    }
    int ending = 0;
    for (int left = (int)gn_job->workers; left > 0 && ending == 0; left--) {
        wait(&ending);
    }
    return ending;
}

static int run_in_turns(void) {
    static pid_t workers[MOST_PARKED];
    int count = 0;
    for (int turn = 0; count > 0 || gn_job->next_block < gn_block_count();) {
        if (turn >= count && count < MOST_PARKED && gn_job->next_block < gn_block_count()) {
            turn = count++;
            workers[turn] = start_worker(0);
        } else {
            turn = turn < count ? turn : 0;
            kill(workers[turn], SIGCONT);
        }
        int ending = 0;
        waitpid(workers[turn], &ending, WUNTRACED);
        if (WIFSTOPPED(ending)) {
            turn++;
        } else if (ending == 0 && count > 0) {
            workers[turn] = workers[--count];
        } else {
            return ending;
        }
    }
    return 0;
}

bool gn_run_workers(const gn_emulated_kernel *kernel, void *const *arguments) {
    launch = (gn_emulated_launch){.kernel = kernel,
                                  .arguments = arguments,
                                  .grid_size = gn_size_of(gn_job->grid),
                                  .block_size = gn_size_of(gn_job->block),
                                  .order = gn_job->is_reversed ? GN_REVERSE : GN_FORWARD};
    (void)signal(SIGCHLD, SIG_DFL); // ignoring it is inherited, and would hide how they ended
    const int ending = gn_is_serial() ? run_in_turns() : run_side_by_side();
    if (WIFSIGNALED(ending)) {
        errx(EXIT_FAILURE, "a worker was ended by a signal: %s", strsignal(WTERMSIG(ending)));
    }
    return ending == 0;
}
