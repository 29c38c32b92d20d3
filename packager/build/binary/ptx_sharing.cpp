// What a kernel has in common with the rest of its module, and would lose by being cut out of it.
#include <algorithm>
#include <numeric>
#include <set>

#include "build/binary/ptx.hpp"
#include "build/binary/ptx_flow.hpp"
#include "common/system/text.hpp"

namespace cubinet {

std::vector<std::string> PtxModule::dynamic_shared(const Symbols& kernels) const {
  std::vector<std::string> names;
  for (const size_t index : reached_from(kernels)) {
    const Statement& statement = statements_[index];
    if (statement.shared && statement.external) names.emplace_back(statement.name);
  }
  return names;
}

// By one of these statements. An address in an initialiser could go anywhere.
Access PtxModule::access_to(size_t variable, const std::vector<size_t>& users) const {
  const std::string_view name = statements_[variable].name;
  Access access = Access::read;
  for (const size_t index : users) {
    const Statement& user = statements_[index];
    if (!contains(user.text, name) || std::ranges::count(references(user), variable) == 0) continue;
    const bool is_code = user.kind == Statement::Kind::function;
    access = std::max(access, is_code ? PtxFlow(user.text).access_to(name) : Access::unknown);
    if (access == Access::written) break;
  }
  return access;
}

std::vector<Global> PtxModule::globals(const Symbols& kernels) const {
  std::vector<Global> found;
  const std::vector<size_t> reached = reached_from(kernels);
  for (const size_t index : reached) {
    const Statement& statement = statements_[index];
    // The compiler's strings and virtual tables never change.
    if (!statement.global || is_generated(statement.name) || statement.name.starts_with("_ZT"))
      continue;
    found.push_back({std::string(statement.name), access_to(index, reached)});
  }
  std::ranges::sort(found, {}, &Global::name);
  return found;
}

bool PtxModule::may_call_outside(const Symbols& kernels) const {
  const std::vector<size_t> reached = reached_from(kernels);
  std::vector<size_t> callers = reached;
  std::erase_if(callers, [&](size_t index) {
    const std::string_view text = statements_[index].text;
    return !contains(text, ".callprototype") && !contains(text, ".calltargets");
  });
  if (callers.empty()) return false;

  const auto is_function = [&](std::string_view name) {
    const Statement* found = definition(name);
    return found != nullptr && found->kind == Statement::Kind::function && !found->kernel;
  };
  std::vector<size_t> all(statements_.size());
  std::iota(all.begin(), all.end(), 0);
  std::set<std::string_view> known;  // functions, and tables of them that never change
  bool takes_own = false;
  bool takes_foreign = false;
  for (const size_t index : all) {
    const Statement& statement = statements_[index];
    std::vector<std::string_view> taken;
    if (statement.kind == Statement::Kind::function) {
      taken = PtxFlow(statement.text).values();
    } else if (statement.kind == Statement::Kind::variable) {
      for (const size_t named : references(statement)) taken.push_back(statements_[named].name);
    }
    std::erase_if(taken, std::not_fn(is_function));
    if (taken.empty()) continue;
    (std::ranges::count(reached, index) > 0 ? takes_own : takes_foreign) = true;
    known.insert(taken.begin(), taken.end());
    if (statement.kind == Statement::Kind::variable && access_to(index, all) == Access::read)
      known.insert(statement.name);
  }
  // With no other source of pointers in the module, the slice has all that nvcc would give it.
  if (takes_own && !takes_foreign) return false;
  return !std::ranges::all_of(callers, [&](size_t index) {
    return PtxFlow(statements_[index].text).calls_only([&](std::string_view name) {
      return known.contains(name);
    });
  });
}

}  // namespace cubinet
