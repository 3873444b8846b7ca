// What the rest of a loop would take on the host and as a kernel. Like "auto", this goes by fixed
// figures and no clock.
#pragma once

#include "loops/kernel.h"
#include "loops/outlook.h"

static inline bool gnlp_is_near_gpu(const gntr_session *session) {
    return session->last_device >= 0 || session->is_for_gpu;
}

// This one included. The loop around it has the first claim, so at first there is only this one.
double gnlp_entries_to_come(const gnlp_entry *entry);
// Of so many compiled rounds.
double gnlp_core_seconds(const gnlp_load *load, double rounds);
// How many of the CPU's threads the steps of one round keep busy.
double gnlp_threads_for_steps(const gnlp_entry *entry, int threads);
// Sets all but the call.
void gnlp_shape_launch(const gnlp_entry *entry, const gnlp_kernel *kernel, double rounds,
                       gn_gpu_figures gpu, gnlp_launching *how);
// In all entries to come, against a host with so many threads.
double gnlp_seconds_saved(const gnlp_entry *entry, const gnlp_kernel *kernel, double rounds,
                          const gnlp_launching *how, const gnlp_residents *residents, int threads,
                          gn_gpu_figures gpu);
