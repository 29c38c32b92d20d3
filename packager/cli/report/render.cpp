#include "cli/report/render.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "common/system/text.hpp"
#include "report_page.hpp"

namespace cubinet {
namespace {

using Json = nlohmann::ordered_json;

constexpr size_t kMarkdownRows = 40;

// Character references are never read as markup, in a table or out of one.
std::string plain(const std::string& text) {
  std::string escaped;
  for (size_t i = 0; i < text.size(); ++i) {
    const auto c = static_cast<unsigned char>(text[i]);
    const bool inside_word = i > 0 && std::isalnum(static_cast<unsigned char>(text[i - 1])) != 0;
    const bool safe = c >= 0x80 || std::isalnum(c) != 0 || contains(" ,./=-", {&text[i], 1}) ||
                      (c == '_' && inside_word);
    escaped += safe ? std::string{text[i]} : fmt::format("&#{};", c);
  }
  return escaped;
}

template <typename Cells>
std::string table(std::vector<std::string> heads, const Json& rows, const Cells& cells) {
  std::string text = fmt::format("| {} |\n|", fmt::join(heads, " | "));
  for (size_t i = 0; i < heads.size(); ++i) text += " --- |";
  for (size_t i = 0; i < std::min(rows.size(), kMarkdownRows); ++i) {
    const std::vector<std::string> row = cells(rows[i]);
    text += fmt::format("\n| {} |", fmt::join(row, " | "));
  }
  if (rows.size() > kMarkdownRows)
    text += fmt::format("\n\nAnd {} more.", rows.size() - kMarkdownRows);
  return text;
}

std::vector<std::string> coverage_cells(const Json& row) {
  std::vector<std::string> cells{plain(row["kernel"])};
  for (size_t i = 0; i < row["cubin"].size(); ++i) {
    std::vector<std::string> parts;
    if (row["cubin"][i] != 0) parts.push_back(row["cubin"][i].dump());
    if (row["ptx"][i] != 0) parts.push_back(row["ptx"][i].dump() + " PTX");
    cells.push_back(parts.empty() ? "none" : fmt::format("{}", fmt::join(parts, " + ")));
  }
  return cells;
}

std::vector<std::string> size_cells(const Json& row) {
  return {plain(row["kernel"]),         plain(row["target"]),   row["variants"].dump(),
          size_text(row["packed"]),     size_text(row["size"]), row["registers"].dump(),
          size_text(row["spill_bytes"])};
}

std::string recording_markdown(const Json& summary) {
  std::string text =
      fmt::format("## {} {}\n\nA recording of {}, {} packed into {}.\n", plain(summary["name"]),
                  plain(summary["version"]), counted(summary["parts"].size(), "part"),
                  size_text(summary["unpacked"]), size_text(summary["size"]));
  const auto cells = [](const Json& row) -> std::vector<std::string> {
    return {plain(row["kernel"]), plain(row["kind"]), row["entries"].dump(),
            size_text(row["packed"]), size_text(row["size"])};
  };
  for (const Json& part : summary["parts"]) {
    Json largest = part["kernels"];
    std::stable_sort(largest.begin(), largest.end(),
                     [](const Json& a, const Json& b) { return a["size"] > b["size"]; });
    text += fmt::format("\n### {}\n\nMade with {}.\n\n{}\n", plain(part["jit"]),
                        plain(part["made_with"]),
                        table({"Name", "Kind", "Entries", "Packed", "Unpacked"}, largest, cells));
  }
  return text;
}

}  // namespace

// The page's script puts the data on the page as text alone. With no "<" in it, the data cannot end
// its own element either.
std::string render_html(const Json& summary) {
  std::string data = summary.dump(-1, ' ', false, Json::error_handler_t::replace);
  replace_all(data, "<", "\\u003c");
  std::string page = kReportPage;
  replace_all(page, "SUMMARY_JSON", data);
  return page;
}

std::string render_markdown(const Json& summary) {
  std::string recorded = summary["parts"].empty() ? "" : recording_markdown(summary);
  if (!recorded.empty() && summary["artifacts"].empty()) return recorded;
  std::vector<std::string> heads{"Kernel"};
  for (const Json& gpu : summary["gpus"]) heads.push_back(gpu["capability"]);
  return recorded + fmt::format(
                        "## {} {}\n\n{}, {} packed into {}.\n\n### Largest kernels\n\n{}\n\n"
                        "### Usable variants by compute capability\n\n{}\n",
                        plain(summary["name"]), plain(summary["version"]),
                        counted(summary["artifacts"].size(), "artifact"),
                        size_text(summary["unpacked"]), size_text(summary["size"]),
                        table({"Kernel", "Target", "Variants", "Packed", "Unpacked",
                               "Most registers", "Most spilled"},
                              summary["kernels"], size_cells),
                        table(heads, summary["coverage"], coverage_cells));
}

}  // namespace cubinet
