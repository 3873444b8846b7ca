#include "runtime/execute.h"

#include "core/pool.h"
#include "cpu/backend.h"
#include "cuda/backend.h"
#include "runtime/takeover.h"
#include "runtime/temporaries.h"
#include "runtime/uploads.h"

enum {
    MOST_KEY_WORDS = 4096 // they lie on the stack
};

typedef struct {
    gn_runner copy;
    gn_runner formula;
    gn_runner reduce;
    gn_runner dot;
    gn_runner poly;
    gn_runner arange;
    gn_runner integrate;
    gn_runner cubature;
    gn_runner scan;
    gn_runner scatter;
    gn_runner sparse;
    gn_runner draw;
} backend;

static const backend cpu = {gn_cpu_copy,    gn_cpu_formula, gn_cpu_reduce,    gn_cpu_matvec,
                            gn_cpu_polyval, gn_cpu_arange,  gn_cpu_integrate, gn_cpu_cubature,
                            gn_cpu_scan,    gn_cpu_scatter, gn_cpu_sparse,    gn_cpu_draw};
static const backend cuda = {gn_cuda_copy,    gn_cuda_formula, gn_cuda_reduce,    gn_cuda_matvec,
                             gn_cuda_polyval, gn_cuda_arange,  gn_cuda_integrate, gn_cuda_cubature,
                             gn_cuda_scan,    gn_cuda_scatter, gn_cuda_sparse,    gn_cuda_draw};

typedef struct {
    gn_call *call;
    gn_run *run;
    const backend *backend;
    int threads;
    bool replays;
    bool rehearses;
    bool is_between_commands; // it failed before the next one began
    int next;                 // the command that is running
    int *foreseen;            // as in gn_foresee_kernels
} execution;

static char *address_of(const gn_run *run, const gn_access *access) {
    const int64_t moved = access->farthest ? (int64_t)run->numbers[access->moved_by] : 0;
    // A counter has no address, and its offsets are only numbers.
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    return (char *)((intptr_t)run->memory[access->buffer].data + access->offset + moved);
}

// The command's plan, with this run's addresses.
static gn_plan bound_plan(const gn_run *run, const gn_command *command, gn_operand *operands) {
    for (int i = 0; i < command->inputs + command->outputs; i++) {
        const gn_memory *memory = &run->memory[command->access[i].buffer];
        operands[i] = command->operands[i];
        operands[i].data = address_of(run, &command->access[i]);
        operands[i].swapped = memory->swapped;
        operands[i].on_gpu = memory->on_gpu;
    }
    gn_plan plan = command->plan;
    gn_plan_use(&plan, operands, command->inputs, command->outputs);
    return plan;
}

static gn_status run_replayable(const execution *now, gn_command *command, gn_runner runner,
                                const gn_plan *plan, const void *job, const gn_bits *scalars) {
    return now->replays ? gn_cuda_replay(now->call, &command->replay, runner, plan, job, scalars)
                        : runner(now->call, plan, job);
}

static gn_status run_integral(const execution *now, const gn_integrate_command *command,
                              const gn_plan *plan, gn_formula_job integrand) {
    const gn_run *run = now->run;
    gn_integral_job job = {.integrand = integrand, .how = command->how, .rule = command->rule};
    job.how.rtol = gn_double_of(run->numbers[command->rtol]);
    job.how.atol = gn_double_of(run->numbers[command->atol]);
    job.how.limit = (int64_t)run->numbers[command->limit];
    if (job.rule.dimensions) {
        job.rule.table = (const double *)run->memory[command->points].data;
        return now->backend->cubature(now->call, plan, &job);
    }
    if (command->points >= 0) {
        job.how.points = (const double *)run->memory[command->points].data;
        job.how.point_count = run->program->buffer[command->points].bytes / (int64_t)sizeof(double);
    }
    return now->backend->integrate(now->call, plan, &job);
}

static int scalar_count(const gn_command *command) {
    return command->formula ? command->formula->scalars : 0;
}

static void gather_scalars(const gn_run *run, const gn_command *command, gn_bits *scalars) {
    for (int i = 0; i < scalar_count(command); i++) {
        // NOLINTNEXTLINE(clang-analyzer-security.ArrayBound): callers size it by the same count.
        scalars[i] = gn_scalar_value(run, &command->scalar[i]);
    }
}

static gn_status run_formula(const execution *now, gn_command *command, const gn_plan *plan) {
    const gn_run *run = now->run;
    gn_bits scalars[command->formula->scalars + 1];
    gather_scalars(run, command, scalars);
    const gn_formula_job job = {command->formula, scalars,
                                command->kind == GN_REDUCE ? &command->reduce.reduction : NULL};
    if (command->kind == GN_SCAN) {
        return now->backend->scan(now->call, plan, &(gn_scan_job){job, command->scan});
    }
    if (command->kind == GN_SCATTER) {
        return now->backend->scatter(now->call, plan, &(gn_scatter_job){job, command->scatter});
    }
    if (command->kind != GN_INTEGRATE) {
        return run_replayable(now, command, now->backend->formula, plan, &job, scalars);
    }
    return run_integral(now, &command->integrate, plan, job);
}

static gn_status run_poly(const execution *now, const gn_poly_command *poly, const gn_plan *plan) {
    const gn_memory *memory = &now->run->memory[poly->coefficients.buffer];
    gn_polyval_job job; // too large to zero for every call
    job.dtype = poly->dtype;
    job.compensated = poly->compensated;
    job.coefficients.data = memory->data + poly->coefficients.offset;
    job.coefficients.dtype = poly->coefficients.dtype;
    job.coefficients.swapped = memory->swapped;
    job.coefficients.on_gpu = memory->on_gpu;
    job.coefficients.rank = 1;
    job.coefficients.shape[0] = poly->count;
    job.coefficients.stride[0] = poly->coefficients.stride[0];
    return now->backend->poly(now->call, plan, &job);
}

// NOLINTBEGIN(clang-analyzer-*): verify.c has counted their inputs.
static gn_status run_sparse(const execution *now, gn_sparse_job job, const gn_plan *plan) {
    job.matrix.starts = plan->input[0].data;
    job.matrix.x = plan->input[1].data;
    if (job.kind.has_values) {
        job.matrix.columns = plan->input[2].data;
        job.matrix.values = plan->input[3].data;
    }
    return now->backend->sparse(now->call, plan, &job);
}

static gn_status run_draw(const execution *now, gn_draw_job job, const gn_plan *plan) {
    job.table = plan->input->data;
    return now->backend->draw(now->call, plan, &job);
}
// NOLINTEND(clang-analyzer-*)

static gn_status run_check(const execution *now, const gn_check_command *check) {
    gn_status status = now->call->device == GN_CPU ? NULL : gn_cuda_finish_work(now->call);
    const bool failed = !status && *now->run->memory[check->flag].data;
    if (failed && !now->run->failed_check) {
        now->run->failed_check = check;
    }
    return failed && !now->call->is_segment ? gn_report_check(now->run) : status;
}

static gn_status run_command(const execution *now, gn_command *command) {
    if (command->is_optional && now->run->memory[command->access[1].buffer].is_original) {
        return NULL;
    }
    gn_operand operands[command->inputs + command->outputs + 1];
    const gn_plan plan = bound_plan(now->run, command, operands);
    if (command->formula) {
        return run_formula(now, command, &plan);
    }
    switch (command->kind) {
    case GN_MAP:
        return run_replayable(now, command, now->backend->copy, &plan, NULL, NULL);
    case GN_REDUCE:
        return run_replayable(now, command, now->backend->reduce, &plan, &command->reduce, NULL);
    case GN_DOT:
        return run_replayable(now, command, now->backend->dot, &plan, &command->reduce, NULL);
    case GN_POLY:
        return run_poly(now, &command->poly, &plan);
    case GN_ARANGE:
        return now->backend->arange(now->call, &plan, &command->arange);
    case GN_SPARSE:
        return run_sparse(now, command->sparse, &plan);
    case GN_DRAW:
        return run_draw(now, command->draw, &plan);
    default:
        return run_check(now, &command->check);
    }
}

static bool is_on_gpu(const execution *now, const gn_command *first, int count) {
    bool is = now->call->device != GN_CPU;
    for (const gn_command *command = first; is && command < first + count; command++) {
        for (int i = 0; is && i < command->inputs + command->outputs; i++) {
            is = now->run->memory[command->access[i].buffer].on_gpu;
        }
    }
    return is;
}

// An address among its scalars is a formula's only way to memory.
static bool reads_tables(const gn_command *first, int count) {
    bool reads = false;
    for (const gn_command *command = first; command < first + count; command++) {
        for (int i = 0; i < scalar_count(command); i++) {
            reads |= command->scalar[i].is_address;
        }
    }
    return reads;
}

static gn_status run_fused_kernel(const execution *now, const gn_command *first) {
    const gn_fused_kernel *kernel = &first->fused_kernel;
    int operand_count = 1;
    int scalars_in_all = 1;
    for (int i = 0; i < kernel->boxes; i++) {
        operand_count += first[i].inputs + first[i].outputs;
        scalars_in_all += scalar_count(&first[i]);
    }
    gn_box_job boxes[GN_MAX_BOXES];
    gn_box_operand operands[operand_count];
    gn_bits scalars[scalars_in_all];
    gn_box_operand *operand = operands;
    gn_bits *scalar = scalars;
    for (int i = 0; i < kernel->boxes; i++) {
        const gn_command *box = &first[i];
        boxes[i] = (gn_box_job){.space = &box->space,
                                .elements = gn_box_size(&box->plan.whole),
                                .batch = (int)kernel->batch[i],
                                .operands = box->inputs + box->outputs,
                                .operand = operand,
                                .scalars = scalar_count(box),
                                .scalar = scalar};
        for (const gn_access *each = box->access; each < box->access + boxes[i].operands; each++) {
            *operand++ = (gn_box_operand){address_of(now->run, each), each->stride};
        }
        gather_scalars(now->run, box, scalar);
        scalar += boxes[i].scalars;
    }
    return gn_cuda_boxes(now->call,
                         &(gn_boxes_job){kernel->cuda_type, kernel->cuda_definition, kernel->boxes,
                                         boxes, reads_tables(first, kernel->boxes)});
}

static double work_of(const gn_cost *cost) {
    return cost->operations + cost->bytes;
}

static void begin_progress(const execution *now, const gn_command *first, int count) {
    double work = 0;
    int64_t elements = 0;
    for (int i = 0; now->call->token && !now->rehearses && i < count; i++) {
        work += work_of(&first[i].cost);
        elements += gn_box_size(&first[i].plan.whole);
    }
    if (!now->rehearses) {
        gn_begin_progress(now->call->token, work / (work_of(&now->run->program->cost) + 1),
                          elements);
    }
}

// Only a GPU follows seams, and only in arrays that are there. A result that is also an argument
// would need the commands in their order.
static bool runs_fused(const execution *now, const gn_command *command) {
    const bool on_cpu = now->call->device == GN_CPU;
    return command->fused && !now->run->in_place &&
           (on_cpu ? command->kind == GN_REDUCE : is_on_gpu(now, command->fused, 1));
}

static int threads_for(const gn_cost *cost, gn_cpu_figures cpu) {
    static const double delay_seconds = 1e-3; // of a helper that waits for its core
    const int useful = gn_useful_threads(cost, cpu);
    const bool is_brief =
        useful > 1 && gn_cpu_seconds(cost, (gn_cpu_figures){1, cpu.vector_bytes}) < delay_seconds;
    return is_brief && gn_pool_has_rivals() ? 1 : useful;
}

// Runs the next command, or several at once, and moves past all that it covered.
static gn_status run_next(execution *now) {
    gn_command *command = &now->run->program->command[now->next];
    int count = command->fused_kernel.boxes;
    gn_status status = NULL;
    if (count && is_on_gpu(now, command, count)) {
        begin_progress(now, command, count);
        status = run_fused_kernel(now, command);
    } else {
        gn_command *chosen = runs_fused(now, command) ? command->fused : command;
        const gn_cpu_figures figures = {now->threads, gn_simd_vector_bytes()};
        if (now->call->device == GN_CPU) {
            now->call->options.cpu_threads = threads_for(&chosen->cost, figures);
        }
        count = chosen == command ? 1 : command->fused_commands;
        begin_progress(now, command, count);
        status = now->rehearses && command->kind == GN_CHECK ? NULL : run_command(now, chosen);
    }
    now->next += count;
    return status;
}

// Goes through the commands that are left, while the GPU's back end only notes their kernels.
static void rehearse(const void *context) {
    execution ahead = *(const execution *)context;
    ahead.replays = false;
    ahead.rehearses = true;
    while (ahead.next < ahead.run->program->commands) {
        gn_status_free(run_next(&ahead));
    }
}

static bool overwrites(const gn_program *program, int commands) {
    for (const gn_command *each = program->command; each < program->command + commands; each++) {
        for (int i = each->inputs; i < each->inputs + each->outputs; i++) {
            if (program->buffer[each->access[i].buffer].role == GN_UPDATED) {
                return true;
            }
        }
    }
    return false;
}

// A command gets its memory and its kernels before it copies anything.
static bool has_begun(const gn_call *call, int earlier_launches, gn_status failure) {
    return call->launches != earlier_launches ||
           (failure->kind != GN_ERROR_DEVICE_MEMORY && failure->kind != GN_ERROR_COMPILE);
}

static gn_status run_all(void *context) {
    execution *now = context;
    gn_status status = NULL;
    while (!status && now->next < now->run->program->commands) {
        const int first = now->next;
        const int launches = now->call->launches;
        status = run_next(now);
        if (status) {
            now->is_between_commands = !has_begun(now->call, launches, status);
            now->next = now->is_between_commands ? first : now->next;
            now->run->has_overwritten = overwrites(now->run->program, now->next);
        }
    }
    return status;
}

// A segment that comes again with the same addresses and numbers makes the same launches.
static gn_status run_repeatable(execution *now) {
    const gn_run *run = now->run;
    gn_program *program = run->program;
    const int words = program->buffers + program->numbers;
    bool is_alike =
        now->replays && now->call->is_segment && program->only_launches && words <= MOST_KEY_WORDS;
    int64_t key[is_alike ? words : 1];
    for (int i = 0; is_alike && i < program->buffers; i++) {
        const bool is_used = !gn_extent_is_empty(program->buffer[i].touched);
        key[i] = is_used ? (intptr_t)run->memory[i].data : 0;
        is_alike = !is_used || run->memory[i].on_gpu;
    }
    if (!is_alike) {
        return run_all(now);
    }
    memcpy(key + program->buffers, run->numbers, (size_t)program->numbers * sizeof *key);
    return gn_cuda_run_graph(now->call, &program->graphs,
                             &(gn_graph_job){key, words, run_all, now});
}

static gn_status run_commands(gn_call *call, const gn_plan *unused, const void *context) {
    (void)unused;
    execution now = *(const execution *)context;
    call->rehearse = rehearse;
    call->rehearsal = &now;
    gn_status status = gn_temporaries_take(call, now.run);
    if (!status && call->device != GN_CPU && !call->is_segment) { // whose stores see to that
        status = gn_uploads_take(call, now.run);
    }
    now.run->has_overwritten = !status; // unless a failure shows how far it came
    status = status ? status : run_repeatable(&now);
    call->rehearse = NULL;
    call->rehearsal = NULL;
    if (now.is_between_commands && now.run->has_overwritten && call->device != GN_CPU) {
        now.backend = &cpu;
        now.replays = false;
        now.run->is_taken_over = gn_take_over(call, now.run, run_all, &now);
    }
    call->options.cpu_threads = now.threads;
    call->leaves_running = call->leaves_running && !status && !call->token && !call->profiling &&
                           !now.run->program->may_fail && gn_watch_mailbox(now.run);
    if (call->device != GN_CPU && !call->leaves_running) {
        status = gn_first_failure(status, gn_cuda_finish_work(call));
    }
    if (!status || now.run->is_taken_over) {
        gn_temporaries_deliver(call, now.run);
    }
    gn_uploads_release(call, now.run);
    gn_temporaries_release(call, now.run);
    return status;
}

static gn_status foresee(gn_call *call, const gn_plan *unused, const void *context) {
    (void)unused;
    const execution *now = context;
    gn_status status = gn_temporaries_take(call, now->run);
    if (!status) {
        call->rehearse = rehearse;
        call->rehearsal = now;
        *now->foreseen = gn_cuda_foresee(call);
        call->rehearse = NULL;
        call->rehearsal = NULL;
    }
    gn_temporaries_release(call, now->run);
    call->leaves_running = true;
    return status;
}

gn_status gn_foresee_kernels(gn_call *call, gn_run *run, int *count) {
    // Kernels depend on addresses only by their alignment, and no rehearsal touches memory.
    const gn_program *program = run->program;
    for (int i = 0; i < program->arguments + program->results; i++) {
        run->memory[i].data = (char *)((i + 1L) << 40); // NOLINT(performance-no-int-to-ptr)
    }
    const execution now = {.call = call,
                           .run = run,
                           .backend = &cuda,
                           .threads = call->options.cpu_threads,
                           .foreseen = count};
    gn_status status = gn_cuda_run(call, foresee, NULL, &now);
    memset(run->memory, 0, (size_t)program->buffers * sizeof *run->memory);
    return status;
}

// The replays belong to the first GPU that a program runs on, whose lock then guards them.
static bool owns_replays(gn_program *program, int device) {
    int owner = GN_CPU;
    return program->is_kept &&
           (atomic_compare_exchange_strong(&program->gpu, &owner, device) || owner == device);
}

gn_status gn_execute(gn_call *call, gn_run *run) {
    execution now = {
        .call = call, .run = run, .backend = &cpu, .threads = call->options.cpu_threads};
    run->failed_check = NULL;
    run->has_overwritten = false;
    run->is_taken_over = false;
    if (run->program->commands == 0) {
        return NULL;
    }
    if (call->device != GN_CPU) {
        now.backend = &cuda;
        now.replays = owns_replays(run->program, call->device);
        return gn_cuda_run(call, run_commands, NULL, &now);
    }
    const double since = gn_clock(call);
    const double allocating = call->seconds[GN_STAGE_ALLOCATE];
    gn_status status = run_commands(call, NULL, &now);
    gn_charge(call, GN_STAGE_KERNEL, since + call->seconds[GN_STAGE_ALLOCATE] - allocating);
    return status;
}

void gn_program_forget_runs(gn_program *program) {
    gn_cuda_free_graphs(program->graphs);
    for (gn_command *command = program->command; command < program->command + program->commands;
         command++) {
        gn_cuda_free_replay(command->replay);
        gn_cuda_free_replay(command->fused ? command->fused->replay : NULL);
    }
}
