#include "common/archive/recording.hpp"

#include <algorithm>

namespace cubinet {
namespace {

constexpr size_t kMostOrigins = 100;

// Two parts are one if they have the same requirements, and no compiler gave them two answers.
bool absorb(Part& into, const Part& part) {
  if (into.jit != part.jit || into.variable != part.variable ||
      into.requirements != part.requirements)
    return false;
  std::vector<Answer> answers = into.answers;
  for (const Answer& answer : part.answers) {
    if (std::ranges::count(answers, answer) > 0) continue;
    const auto is_asked = [&](const Answer& each) {
      return each.program == answer.program && each.argument == answer.argument;
    };
    if (std::ranges::any_of(into.answers, is_asked)) return false;
    answers.push_back(answer);
  }
  into.answers = std::move(answers);
  return true;
}

Digest content_digest(const CacheEntry& entry, const Contents& contents) {
  Hasher hasher;
  for (const RecordedFile& file : entry.files) {
    for (const uint32_t blob : file.blobs) hasher.add(contents.modules[blob].digest);
  }
  return hasher.finish();
}

// Each command stays once, with its latest time.
void join_origins(const std::vector<Origin>& from, std::vector<Origin>& into) {
  for (const Origin& origin : from) {
    const auto same = std::ranges::find(into, origin.command, &Origin::command);
    if (same == into.end()) {
      into.push_back(origin);
    } else {
      same->time = std::max(same->time, origin.time);
    }
  }
  std::ranges::stable_sort(into, std::greater(), &Origin::time);
  into.resize(std::min(into.size(), kMostOrigins));
}

}  // namespace

RecordingJoiner::RecordingJoiner(Contents& into) : into_(into) {
  for (const CacheEntry& entry : into.cache_entries)
    held_[{entry.part, entry.identity()}] = content_digest(entry, into);
}

size_t RecordingJoiner::add(const Contents& from, uint32_t first_module) {
  join_origins(from.origins, into_.origins);
  std::vector<uint32_t> places;
  for (const Part& part : from.parts) {
    const auto same =
        std::ranges::find_if(into_.parts, [&](Part& each) { return absorb(each, part); });
    places.push_back(same - into_.parts.begin());
    if (places.back() == into_.parts.size()) into_.parts.push_back(part);
  }
  std::vector<CacheEntry> added;
  size_t dropped = 0;
  for (const CacheEntry& entry : from.cache_entries) {
    const Digest content = content_digest(entry, from);
    const auto [held, is_new] = held_.try_emplace({places[entry.part], entry.identity()}, content);
    if (is_new) added.emplace_back(entry).part = places[entry.part];
    dropped += held->second == content ? 0 : 1;
  }
  for_each_blob(added, [&](uint32_t& blob) { blob += first_module; });
  std::ranges::move(added, std::back_inserter(into_.cache_entries));
  return dropped;
}

void keep_recorded(Contents& contents, const std::function<bool(const CacheEntry&)>& keep) {
  std::erase_if(contents.cache_entries, std::not_fn(keep));
  std::vector<Part> parts;
  std::map<uint32_t, uint32_t> places;
  for (CacheEntry& entry : contents.cache_entries) {
    const auto [place, is_new] = places.try_emplace(entry.part, parts.size());
    if (is_new) parts.push_back(contents.parts[entry.part]);
    entry.part = place->second;
  }
  contents.parts = std::move(parts);
}

}  // namespace cubinet
