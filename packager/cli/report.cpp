// `cubinet report`: describes an archive in one page.
#include <fmt/format.h>

#include "cli/output.hpp"
#include "cli/report/render.hpp"
#include "cli/verbs.hpp"
#include "common/output/outputs.hpp"
#include "common/system/failure.hpp"

namespace cubinet {
namespace {

struct ReportOptions {
  std::string archive;
  std::string output;
  bool force = false;
  bool markdown = false;
  bool json = false;

  void declare(OptionList& list) {
    add_json(list, json);
    list.add("archive", archive, "The archive").required();
    list.add("-o,--output", output, "Default: stdout");
    add_force(list, force);
    list.add("--markdown", markdown, "Write Markdown, as for an output named *.md")
        .excludes("--json");
  }
};

int report(const ReportOptions& options) {
  const Json summary = summarise_archive(options.archive);
  std::string text = options.json ? json_text(summary)
                     : options.markdown || options.output.ends_with(".md")
                         ? render_markdown(summary)
                         : render_html(summary);
  if (options.output.empty()) {
    print_text(stdout, "{}", text);
  } else {
    Outputs({options.archive}, options.force)
        .claim(options.output, kReportOutput, [&] { return text; })
        .write(text);
  }
  return 0;
}

}  // namespace

Verb report_verb() { return make_verb("report", "Describe an archive in one HTML page", report); }

}  // namespace cubinet
