#include "record/origin.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "common/system/child.hpp"
#include "common/system/files.hpp"
#include "record/secrets.hpp"

namespace cubinet {

std::string describe_command(const std::vector<std::string>& words) {
  std::vector<std::string> kept{fs::path(words[0]).filename()};
  for (size_t i = 1; i < words.size(); ++i) {
    const std::string &before = words[i - 1], &word = words[i];
    const bool follows_python = fs::path(before).filename().native().starts_with("python");
    if (word == "-m" && follows_python && i + 1 < words.size()) {
      kept.insert(kept.end(), {word, words[i + 1]});
    } else if (word == "vllm" || word.ends_with("/vllm") ||
               (follows_python && word.ends_with(".py"))) {
      kept.push_back(fs::path(word).filename());
    } else if (word == "serve" && (kept.back().starts_with("vllm") || kept.back() == "sglang")) {
      kept.push_back(word);
    } else if (word.starts_with("--model=") || word.starts_with("--model-path=")) {
      kept.push_back(word.substr(word.find('=') + 1));
    } else if (!word.starts_with('-') && (before == "--model" || before == "--model-path" ||
                                          (before == "serve" && kept.back() == before))) {
      kept.push_back(word);
    }
  }
  // A model's address may carry a password or a signature.
  const SecretFinder secrets(current_environment());
  std::erase_if(kept, [&](const std::string& word) {
    return word.size() > 200 || word.find_first_of("@?= ") != std::string::npos ||
           !secrets.find_in(word).empty();
  });
  return fmt::format("{}", fmt::join(kept, " "));
}

}  // namespace cubinet
