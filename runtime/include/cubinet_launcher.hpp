// What the launchers that `cubinet header` writes are made of. C++17. See docs/guides/launchers.md.
//
// A launcher's constructor takes an integer parameter as a long long, a boolean as a bool, a string
// as an enum class of the launcher, and anything else as text. It throws if the archive has a
// signature that the header lacks. In a call, an unsigned argument also takes a negative number of
// its width, and struct and enum types match by name, without scopes or template arguments.
#pragma once

#include <cubinet.hpp>
#include <cubinet_fields.hpp>

#include <cstdint>
#include <initializer_list>
#include <limits>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

namespace cubinet {

// One to three extents: integers, or a dim3.
struct Extents {
  template <typename X, typename Y = int, typename Z = int,
            std::enable_if_t<std::is_integral_v<X>, int> = 0>
  Extents(X first, Y second = 1, Z third = 1)
      : x(checked(first)), y(checked(second)), z(checked(third)) {}
  template <typename Dim3, typename = decltype(Dim3::z)>
  Extents(const Dim3& all) : Extents(all.x, all.y, all.z) {}
  Extents() = default;

  uint32_t x = 0, y = 0, z = 0;

 private:
  template <typename Integer>
  static uint32_t checked(Integer extent) {
    static_assert(std::is_integral_v<Integer>);
    if (extent < 1 || static_cast<uint64_t>(extent) > UINT32_MAX) {
      throw Error(CUBINET_INVALID_ARGUMENT, "a launch has the extent " + std::to_string(extent) +
                                                "; it must be from 1 to 2^32 - 1");
    }
    return static_cast<uint32_t>(extent);
  }
};

// What stands between <<< and >>>. The block and the shared memory default to the kernel's
// constants.
struct LaunchShape : cubinet_launch_config {
  LaunchShape(Extents blocks, Extents threads = {}, uint32_t shared_bytes = 0,
              void* queue = nullptr)
      : cubinet_launch_config{sizeof(cubinet_launch_config),
                              {blocks.x, blocks.y, blocks.z},
                              {threads.x, threads.y, threads.z},
                              {},
                              shared_bytes,
                              0,
                              queue} {}
  // A template, so that no list in braces is taken for one.
  template <typename Config,
            std::enable_if_t<std::is_same_v<Config, cubinet_launch_config>, int> = 0>
  LaunchShape(const Config& config) : cubinet_launch_config(config) {}
};

namespace typed {

// Stands for a class or an enum of the kernel's source, which the generated header cannot declare.
// A derived class gives its `name`, without scopes and template arguments, or "" for any type.
struct Named {};
// Such a type, passed by value. `Fields` are the letters of cubinet_fields.hpp.
template <typename Name, size_t Size, char... Fields>
struct Value {};
struct Any : Named {
  static constexpr std::string_view name = "";
};

// "Params" for "ns::Gemm<int>::Params<4>".
constexpr std::string_view bare_name(std::string_view type) {
  size_t start = 0;
  size_t end = 0;
  int depth = 0;
  for (size_t i = 0; i < type.size(); ++i) {
    depth += type[i] == '<' ? 1 : type[i] == '>' ? -1 : 0;
    if (depth > 0 || type[i] == '>') continue;
    if (type[i] == ':' || (type[i] == ' ' && i + 1 < type.size())) start = i + 1;
    end = i + 1;
  }
  return type.substr(start, end - start);
}

template <typename T>
constexpr auto name_of() {
  const std::string_view function = __PRETTY_FUNCTION__;  // "... [with T = X]" or "... [T = X]"
  const size_t start = function.find("T = ") + 4;
  return bare_name(function.substr(start, function.size() - 1 - start));
}

template <typename Name, typename Given>
constexpr bool has_name() {
  return Name::name.empty() || Name::name == name_of<Given>() ||
         (Name::name == "CUtensorMap_st" && std::is_same_v<Given, EncodedTensorMap>);
}

template <typename Wanted, typename Given>
constexpr bool points_alike() {
  using Bare = std::remove_cv_t<Wanted>;
  if constexpr (std::is_const_v<Given> && !std::is_const_v<Wanted>) {
    return false;
  } else if constexpr (std::is_base_of_v<Named, Bare>) {
    return has_name<Bare, std::remove_cv_t<Given>>();
  } else if constexpr (std::is_pointer_v<Wanted> && std::is_pointer_v<Given>) {
    return points_alike<std::remove_pointer_t<Wanted>, std::remove_pointer_t<Given>>();
  } else {
    return std::is_convertible_v<Given*, Wanted*>;
  }
}

// Whether each of the kernel's fields has its like at the same offset, as far as both are known. A
// struct of nothing but bytes stands for any fields.
constexpr bool has_fields(std::string_view wanted, std::string_view given) {
  if (given.find_first_not_of('1') == std::string_view::npos) return true;
  const auto place = [](char letter, size_t& end) {
    const size_t size = letter == 'f' ? 4 : letter == 'd' ? 8 : letter - '0';
    end = (end + size - 1) / size * size + size;
    return end - size;
  };
  size_t wanted_end = 0;
  size_t given_end = 0;
  size_t next = 0;
  for (const char letter : wanted) {
    const size_t offset = place(letter, wanted_end);
    size_t found = 0;
    do {
      if (next == given.size()) return given_end <= offset;
      found = place(given[next++], given_end);
    } while (found < offset);
    if (found != offset || given[next - 1] != letter) return false;
  }
  return true;
}

template <typename Given, char... Fields>
constexpr bool has_fields() {
  if constexpr (sizeof...(Fields) == 0 || std::is_same_v<Given, EncodedTensorMap>) {
    return true;
  } else {
    constexpr cubinet_fields<Fields...> wanted{};
    constexpr cubinet_fields_of<Given> given{};
    return has_fields(wanted.cubinet_text, given.cubinet_text);
  }
}

// Whether a number keeps its value. An unsigned type takes a negative one of its width too, as
// for a mask of ~0.
template <typename Wanted, typename Given>
constexpr bool fits([[maybe_unused]] const Given& given) {
  if constexpr (std::is_enum_v<Given>) {
    return fits<Wanted>(static_cast<std::underlying_type_t<Given>>(given));
  } else if constexpr (std::is_floating_point_v<Wanted> && std::is_floating_point_v<Given>) {
    const Given size = given < 0 ? -given : given;
    return !(size > std::numeric_limits<Wanted>::max()) || size > std::numeric_limits<Given>::max();
  } else if constexpr (std::is_integral_v<Wanted> && !std::is_same_v<Wanted, bool> &&
                       std::is_integral_v<Given> && !std::is_same_v<Given, bool>) {
    if constexpr (std::is_signed_v<Given>) {
      if (given < 0) return given >= std::numeric_limits<std::make_signed_t<Wanted>>::min();
    }
    return static_cast<std::make_unsigned_t<Given>>(given) <=
           static_cast<std::make_unsigned_t<Wanted>>(std::numeric_limits<Wanted>::max());
  } else {
    return true;
  }
}

// Whether a parameter `accepts` an argument, and the value that the kernel then gets. Numbers
// convert as in C++, except that none is cut to fit, and a pointer is never taken for a bool.
template <typename Wanted>
struct Parameter {
  template <typename Given>
  static constexpr bool accepts =
      std::is_convertible_v<Given, Wanted> && !std::is_pointer_v<Given> &&
      !(std::is_integral_v<Wanted> && std::is_floating_point_v<Given>);
  template <typename Given>
  static Wanted convert(const Given& given) {
    if (!fits<Wanted>(given)) {
      throw Error(CUBINET_INVALID_ARGUMENT,
                  "a launch gives a number that does not fit the kernel's " +
                      std::string(name_of<Wanted>()) + ". Give the kernel a wider type.");
    }
    return static_cast<Wanted>(given);
  }
};

template <typename Wanted>
struct Parameter<Wanted*> {
  template <typename Given>
  static constexpr bool accepts = std::is_null_pointer_v<Given> ||
                                  (std::is_pointer_v<Given> &&
                                   points_alike<Wanted, std::remove_pointer_t<Given>>());
  static const volatile void* convert(const volatile void* given) { return given; }
};

template <typename Name, size_t Size, char... Fields>
struct Parameter<Value<Name, Size, Fields...>> {
  template <typename Given>
  static constexpr bool accepts =
      (sizeof(Given) == Size) && has_name<Name, Given>() && has_fields<Given, Fields...>();
  template <typename Given>
  static const Given& convert(const Given& given) {
    return given;  // NOLINT(bugprone-return-const-ref-from-parameter): it outlives the launch
  }
};

template <typename Function>
struct Signature;

template <typename... Wanted>
struct Signature<void(Wanted...)> {
  template <typename... Given>
  static constexpr bool accepts() {
    if constexpr (sizeof...(Given) == sizeof...(Wanted)) {
      return (Parameter<Wanted>::template accepts<Given> && ...);
    } else {
      return false;
    }
  }

  template <typename... Given>
  CUBINET_LAUNCHES static bool launch([[maybe_unused]] const Kernel& kernel,
                                      [[maybe_unused]] const LaunchShape& shape,
                                      [[maybe_unused]] const Given&... given) {
    if constexpr (accepts<Given...>()) kernel.launch(shape, Parameter<Wanted>::convert(given)...);
    return accepts<Given...>();
  }
};

// "float/4", or "/4" where the archive has no types.
inline std::string spelling_of(const char* type, uint32_t size) {
  return std::string(type == nullptr ? "" : type) + '/' + std::to_string(size);
}

inline std::string spelling_of(const cubinet_kernel_info& info) {
  std::string text;
  for (size_t i = 0; i < info.argument_count; ++i) {
    const char* type = info.argument_types == nullptr ? nullptr : info.argument_types[i];
    text += (i == 0 ? "" : ", ") + spelling_of(type, info.argument_sizes[i]);
  }
  return text;
}

// The manifest's text for an enumerator.
template <typename Enum>
const char* text_of(Enum value, std::initializer_list<const char*> texts) {
  return static_cast<size_t>(value) < texts.size() ? texts.begin()[static_cast<size_t>(value)] : "";
}

}  // namespace typed

// A variant of a kernel whose variants have these signatures between them.
template <typename... Functions>
class TypedKernel : public Kernel {
 public:
  template <typename... Given>
  CUBINET_LAUNCHES void operator()(const LaunchShape& shape, Given&&... given) const {
    static_assert((typed::Signature<Functions>::template accepts<std::decay_t<Given>...>() || ...),
                  "the arguments do not fit the kernel's signature");
    size_t index = 0;
    if (!((index++ == own_ && typed::Signature<Functions>::template launch<std::decay_t<Given>...>(
                                  *this, shape, given...)) ||
          ...))
      refuse("The launch gives the arguments of another variant.");
  }

 protected:
  // `spellings` has one for each of the signatures.
  TypedKernel(Kernel kernel, std::initializer_list<std::string_view> spellings) : Kernel(kernel) {
    const std::string spelling = typed::spelling_of(info());
    while (own_ < spellings.size() && spellings.begin()[own_] != spelling) ++own_;
    if (own_ == spellings.size())
      refuse("This program's header has no such signature: write it again from this archive.");
  }

 private:
  [[noreturn]] void refuse(const char* advice) const {
    const cubinet_kernel_info described = info();
    throw Error(CUBINET_INVALID_ARGUMENT, std::string("this variant of ") + described.name +
                                              " takes (" + typed::spelling_of(described) + "). " +
                                              advice);
  }

  size_t own_ = 0;
};

}  // namespace cubinet
