// A JSON document whose values know where they stand, and the mistakes found in it.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "common/system/failure.hpp"

namespace cubinet {

struct Node {
  enum class Type : uint8_t { null, boolean, number, string, array, object };

  Type type = Type::null;
  uint32_t offset = 0;  // of the end of its key, if it has one, or of its first token
  std::string key;
  std::string text;  // a scalar's value; numbers as they were written
  std::vector<Node> children;

  bool is_scalar() const { return type >= Type::boolean && type <= Type::string; }
  const Node* find(std::string_view name) const;
};

class Document {
 public:
  static constexpr size_t kMaxBytes = 64 << 20;
  static constexpr size_t kMaxValues = 2'000'000;
  static constexpr size_t kMaxDepth = 32;
  static constexpr size_t kMaxKeyLength = 1024;

  // Throws on a syntax error. Repeated keys are noted as mistakes.
  Document(std::string name, std::string text);

  const Node& root() const { return root_; }

  template <typename... Args>
  void mistake(const Node& node, fmt::format_string<Args...> format, Args&&... args) {
    note(node, fmt::format(format, std::forward<Args>(args)...));
  }
  size_t mistake_count() const { return mistakes_.size(); }
  // Throws all mistakes at once, in the file's order.
  void throw_mistakes();

  // Each notes a mistake if the node is not as described.
  bool expect(const Node& node, Node::Type type);
  void expect_keys(const Node& object, const std::vector<std::string>& known);
  const Node* require(const Node& object, std::string_view key);
  // A string of one line. Anything else gives "".
  std::string line(const Node& node);
  // A string of one line, a number or a boolean.
  std::string scalar(const Node& node);
  // The children of the array or object at `key`; none if it is absent.
  const std::vector<Node>& children(const Node& object, std::string_view key, Node::Type type);

  std::string position(const Node& node) const { return position(node.offset); }

 private:
  void note(const Node& node, const std::string& message);
  void note_repeated_keys(const Node& node);
  std::string position(size_t offset) const;
  std::string path_to(const Node& node) const;

  std::string name_;
  std::string text_;
  Node root_;
  std::vector<std::pair<uint32_t, std::string>> mistakes_;
};

}  // namespace cubinet
