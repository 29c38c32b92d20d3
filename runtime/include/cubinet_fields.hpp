// Finds the types of a struct's fields, so that a typed launcher can tell the kernel's struct from
// another of the same name and size.
//
// `cubinet build` compiles this text after a kernel's source, too. So it is C++14, includes
// nothing, and gives every name the prefix, since the user's macros are in force.
#ifndef CUBINET_FIELDS_HPP
#define CUBINET_FIELDS_HPP

// A letter for each number in a struct, in order, through nested structs and arrays: 'f' for a
// float, 'd' for a double, and the size as a digit for an integer, an enum or a pointer.
template <char... cubinet_letters>
struct cubinet_fields {
  char cubinet_text[sizeof...(cubinet_letters) + 1] = {cubinet_letters...};
};

enum { cubinet_most_fields = 63 };

template <bool cubinet_condition>
struct cubinet_only_if {};
template <>
struct cubinet_only_if<true> {
  typedef int cubinet_holds;
};

template <typename cubinet_type, bool = __is_class(cubinet_type) || __is_union(cubinet_type)>
struct cubinet_letter_of {
  static constexpr char cubinet_value = 0;
};
template <typename cubinet_type>
struct cubinet_letter_of<cubinet_type, false> {
  static constexpr char cubinet_value = sizeof(cubinet_type) > 8 ? 0 : '0' + sizeof(cubinet_type);
};
template <>
struct cubinet_letter_of<float, false> {
  static constexpr char cubinet_value = 'f';
};
template <>
struct cubinet_letter_of<double, false> {
  static constexpr char cubinet_value = 'd';
};

// Converts to the types that have this letter, and to no others.
template <char cubinet_letter>
struct cubinet_field_value {
  template <typename cubinet_type,
            typename cubinet_only_if<cubinet_letter_of<cubinet_type>::cubinet_value ==
                                     cubinet_letter>::cubinet_holds = 0>
  operator cubinet_type() const;
};

// The letters are deduced, because nvcc counts one too many in a pack that is given explicitly.
template <typename cubinet_type, char... cubinet_letters>
auto cubinet_starts_with(cubinet_type*, cubinet_fields<cubinet_letters...>*)
    -> decltype(void(cubinet_type{cubinet_field_value<cubinet_letters>()...}), char());
long cubinet_starts_with(...);

// Tries each letter for the next field, by asking whether the struct can be initialised so. It
// gives 0 for a field that takes none, as one with a constructor does.
template <typename cubinet_type, typename cubinet_found, typename = int>
struct cubinet_next_letter {
  static constexpr char cubinet_value = 0;
};
template <typename cubinet_type, typename cubinet_tried>
struct cubinet_fits {
  static constexpr bool cubinet_value =
      sizeof(::cubinet_starts_with(static_cast<cubinet_type*>(nullptr),
                                   static_cast<cubinet_tried*>(nullptr))) == 1;
};
template <typename cubinet_type, char... cubinet_letters>
struct cubinet_next_letter<
    cubinet_type, cubinet_fields<cubinet_letters...>,
    typename cubinet_only_if<(sizeof...(cubinet_letters) < cubinet_most_fields) &&
                             __is_aggregate(cubinet_type)>::cubinet_holds> {
  template <char cubinet_next>
  using cubinet_is = cubinet_fits<cubinet_type, cubinet_fields<cubinet_letters..., cubinet_next>>;
  static constexpr char cubinet_value = cubinet_is<'4'>::cubinet_value   ? '4'
                                        : cubinet_is<'8'>::cubinet_value ? '8'
                                        : cubinet_is<'f'>::cubinet_value ? 'f'
                                        : cubinet_is<'1'>::cubinet_value ? '1'
                                        : cubinet_is<'2'>::cubinet_value ? '2'
                                        : cubinet_is<'d'>::cubinet_value ? 'd'
                                                                         : '\0';
};

// Each field takes one level of recursion, of which compilers allow a few hundred.
template <typename cubinet_type, typename cubinet_found,
          char cubinet_next = cubinet_next_letter<cubinet_type, cubinet_found>::cubinet_value>
struct cubinet_field_search;
template <typename cubinet_type, char... cubinet_letters, char cubinet_next>
struct cubinet_field_search<cubinet_type, cubinet_fields<cubinet_letters...>, cubinet_next>
    : cubinet_field_search<cubinet_type, cubinet_fields<cubinet_letters..., cubinet_next>> {};
template <typename cubinet_type, char... cubinet_letters>
struct cubinet_field_search<cubinet_type, cubinet_fields<cubinet_letters...>, '\0'> {
  typedef cubinet_fields<cubinet_letters...> cubinet_result;
};

template <typename cubinet_type>
using cubinet_fields_of =
    typename cubinet_field_search<cubinet_type, cubinet_fields<>>::cubinet_result;

#endif
