#include "build/manifest/document.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <set>
#include <sstream>

#include "common/system/text.hpp"

namespace cubinet {
namespace {

constexpr size_t kMaxMistakes = 100;

using Json = nlohmann::json;
using Type = Node::Type;

// Builds Nodes from the parser's events, asking the stream how far the parser has read.
class TreeBuilder final : public nlohmann::json_sax<Json> {
 public:
  TreeBuilder(std::istream& input, Node& root) : input_(input), root_(root) {}

  bool null() override { return add(Type::null, ""); }
  bool boolean(bool value) override { return add(Type::boolean, value ? "true" : "false"); }
  bool number_integer(int64_t value) override { return add(Type::number, std::to_string(value)); }
  bool number_unsigned(uint64_t value) override { return add(Type::number, std::to_string(value)); }
  bool number_float(double /*value*/, const std::string& text) override {
    return add(Type::number, text);
  }
  bool string(std::string& text) override { return add(Type::string, text); }
  bool binary(Json::binary_t& /*bytes*/) override { return false; }
  bool start_object(size_t /*size*/) override { return add(Type::object, ""); }
  bool start_array(size_t /*size*/) override { return add(Type::array, ""); }
  bool end_object() override { return end_array(); }
  bool end_array() override {
    open_.pop_back();
    return true;
  }
  bool key(std::string& name) override {
    if (name.size() > Document::kMaxKeyLength) {
      error = fmt::format("a key is longer than the limit of {} bytes", Document::kMaxKeyLength);
      return false;
    }
    key_ = name;
    key_offset_ = offset();
    return true;
  }
  bool parse_error(size_t /*position*/, const std::string& /*token*/,
                   const Json::exception& exception) override {
    const std::string_view what = exception.what();
    const size_t dash = what.find(" - ");
    error = what.substr(dash == std::string_view::npos ? what.find("] ") + 2 : dash + 3, 200);
    // The text that it quotes may end inside a character.
    std::ranges::replace_if(
        error, [](unsigned char c) { return c > '~'; }, '?');
    return false;
  }

  uint32_t offset() const {
    const auto read =
        static_cast<uint32_t>(input_.rdbuf()->pubseekoff(0, std::ios::cur, std::ios::in));
    return read == 0 ? 0 : read - 1;
  }

  std::string error;

 private:
  bool add(Type type, const std::string& text) {
    if (++values_ > Document::kMaxValues) {
      error = fmt::format("more than the limit of {} values", Document::kMaxValues);
      return false;
    }
    Node& node = open_.empty() ? root_ : open_.back()->children.emplace_back();
    const bool keyed = !open_.empty() && open_.back()->type == Type::object;
    node = {type, keyed ? key_offset_ : offset(), keyed ? key_ : "", text, {}};
    if (type >= Type::array) open_.push_back(&node);
    if (open_.size() > Document::kMaxDepth) {
      error = fmt::format("nested deeper than the limit of {}", Document::kMaxDepth);
      return false;
    }
    return true;
  }

  std::istream& input_;
  Node& root_;
  std::vector<Node*> open_;
  std::string key_;
  uint32_t key_offset_ = 0;
  size_t values_ = 0;
};

const char* type_name(Type type) {
  constexpr const char* kNames[] = {"null",     "true or false", "a number",
                                    "a string", "a list",        "an object"};
  return kNames[static_cast<int>(type)];
}

}  // namespace

const Node* Node::find(std::string_view name) const {
  const auto found = std::ranges::find(children, name, &Node::key);
  return found == children.end() ? nullptr : &*found;
}

Document::Document(std::string name, std::string text)
    : name_(std::move(name)), text_(std::move(text)) {
  // The parser would take a zero byte as the end of the file.
  if (const size_t zero = text_.find('\0'); zero != std::string::npos) {
    stop("{}: a zero byte. A manifest is JSON, saved as UTF-8.", position(zero));
  }
  std::istringstream input(text_);
  TreeBuilder builder(input, root_);
  if (!Json::sax_parse(input, &builder, Json::input_format_t::json, true, true)) {
    const bool comma = builder.error.starts_with("unexpected ']'; expected '['") ||
                       builder.error.starts_with("unexpected '}'; expected string");
    const bool encoding = contains(builder.error, "UTF-8") || builder.offset() == 0;
    stop("{}: {}.{}", position(builder.offset()), builder.error,
         comma      ? " Remove the trailing comma."
         : encoding ? " A manifest is JSON, saved as UTF-8."
                    : "");
  }
  note_repeated_keys(root_);
}

void Document::note_repeated_keys(const Node& node) {
  std::set<std::string_view> seen;
  for (const Node& child : node.children) {
    if (node.type == Type::object && !seen.insert(child.key).second) {
      mistake(child, "the key '{}' is repeated. Keep one.", child.key);
    }
    note_repeated_keys(child);
  }
}

std::string Document::position(size_t offset) const {
  const std::string_view before = std::string_view(text_).substr(0, offset);
  const size_t line_start = before.rfind('\n') + 1;
  return fmt::format("{}:{}:{}", name_, std::ranges::count(before, '\n') + 1,
                     before.size() - line_start + 1);
}

// Offsets grow through the document, so they lead the way down.
std::string Document::path_to(const Node& node) const {
  std::string path;
  for (const Node* at = &root_; at != &node && !at->children.empty();) {
    const auto after = std::ranges::upper_bound(at->children, node.offset, {}, &Node::offset);
    const size_t index = std::max<ptrdiff_t>(after - at->children.begin(), 1) - 1;
    path += at->type == Type::array ? fmt::format("[{}]", index) : '.' + at->children[index].key;
    at = &at->children[index];
  }
  return '$' + path;
}

void Document::note(const Node& node, const std::string& message) {
  mistakes_.emplace_back(node.offset,
                         fmt::format("{}: {}: {}", position(node), path_to(node), message));
  if (mistakes_.size() == kMaxMistakes) throw_mistakes();
}

void Document::throw_mistakes() {
  if (mistakes_.empty()) return;
  if (mistakes_.size() == 1) stop("{}", mistakes_[0].second);
  std::ranges::sort(mistakes_);
  std::string text =
      fmt::format("{}{} mistakes in {}", mistakes_.size() == kMaxMistakes ? "the first " : "",
                  mistakes_.size(), name_);
  for (const auto& [offset, message] : mistakes_) text += '\n' + message;
  stop("{}", text);
}

bool Document::expect(const Node& node, Type type) {
  if (node.type != type)
    mistake(node, "must be {}, not {}.", type_name(type), type_name(node.type));
  return node.type == type;
}

void Document::expect_keys(const Node& object, const std::vector<std::string>& known) {
  for (const Node& child : object.children) {
    if (std::ranges::find(known, child.key) == known.end()) {
      mistake(child, "unknown key '{}'.{}", child.key, suggestion(child.key, known));
    }
  }
}

const Node* Document::require(const Node& object, std::string_view key) {
  const Node* found = object.find(key);
  if (found == nullptr) mistake(object, "needs the key '{}'.", key);
  return found;
}

std::string Document::line(const Node& node) {
  return expect(node, Type::string) ? scalar(node) : "";
}

std::string Document::scalar(const Node& node) {
  constexpr size_t kMaxLength = 16 << 10;
  if (!node.is_scalar()) {
    mistake(node, "must be a string, a number or a boolean, not {}.", type_name(node.type));
  } else if (std::ranges::any_of(node.text, [](unsigned char c) { return c < ' '; })) {
    mistake(node, "must be one line, with no control characters. In a path, write / for \\.");
  } else if (node.text.size() > kMaxLength) {
    mistake(node, "is longer than the limit of {} bytes.", kMaxLength);
  } else {
    return node.text;
  }
  return "";
}

const std::vector<Node>& Document::children(const Node& object, std::string_view key, Type type) {
  static const std::vector<Node> none;
  const Node* found = object.find(key);
  return found != nullptr && expect(*found, type) ? found->children : none;
}

}  // namespace cubinet
