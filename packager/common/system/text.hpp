#pragma once

#include <cctype>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace cubinet {

// The non-empty pieces between any of `separators`.
std::vector<std::string> split(std::string_view text, std::string_view separators);
void replace_all(std::string& text, std::string_view from, std::string_view to);
bool contains(std::string_view text, std::string_view part);

inline bool is_word(unsigned char c) { return std::isalnum(c) != 0 || c == '_'; }
bool is_identifier(std::string_view text);

// Whether a shell reads the text as itself. nvcc passes its arguments through one.
bool is_shell_safe(std::string_view text);
std::string shell_quote(std::string_view text);

size_t edit_distance(std::string_view a, std::string_view b);
// " Did you mean 'x'?" for the nearest of `names`, or nothing if there are none.
std::string suggestion(std::string_view wrong, const std::vector<std::string>& names);

// "1 file" or "2 files". `plural` is for a noun that takes more than an s.
std::string counted(uint64_t count, std::string_view noun, std::string_view plural = {});

std::string size_text(uint64_t bytes);
// "4096", "500M", "2 GiB" or "1.5G", in powers of 1024.
std::optional<uint64_t> parse_size(const std::string& text);

}  // namespace cubinet
