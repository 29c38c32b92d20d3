// Puts selections into words.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "select/selection.hpp"

namespace cubinet {

std::string reason_for(const Candidate& candidate, const Catalog& catalog, const Device& device);

// The error for kernels that have no usable variant: each candidate's reason, then the fixes.
// `missing` says what was asked for, as in "kernel 'gemm'".
std::string explain_failure(const std::string& missing, const Selection& selection,
                            const Catalog& catalog, const Device& device);

struct Warning {
  std::string topic;  // warnings of one topic are given once
  std::string message;
};

// A warning for each archive whose stale or damaged artifacts stand before the chosen ones.
std::vector<Warning> fallback_warnings(const Selection& selection, const Catalog& catalog,
                                       const Device& device);
Warning ptx_warning(const Candidate& candidate, const Device& device);

// Runs the start-up rule. `attempt` gives a kernel's selection, after loading it if it can; this
// throws unless every required kernel, and at least one kernel, is usable.
void require_kernels(const Catalog& catalog, const Device& device,
                     const std::function<Selection(const std::string&)>& attempt);

}  // namespace cubinet
