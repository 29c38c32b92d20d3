// For libraries that put a C API of cubinet's style over C++: exceptions become a status and a
// message, and structs of another release's size are read and written safely.
#pragma once

#include <cubinet.hpp>

#include <algorithm>
#include <cstring>
#include <string>

namespace cubinet::boundary {

template <typename Body>
cubinet_status guard(const Body& body) noexcept {
  try {
    body();
    return CUBINET_OK;
  } catch (const Error& error) {
    cubinet_set_last_error(error.what());
    return error.status();
  } catch (const std::exception& error) {
    cubinet_set_last_error(error.what());
    return CUBINET_FAILED;
  }
}

template <typename T>
T* not_null(T* pointer, const char* name) {
  if (pointer == nullptr) {
    throw Error(CUBINET_INVALID_ARGUMENT, std::string(name) + " must not be NULL");
  }
  return pointer;
}

template <typename Struct>
size_t size_of(const Struct* given, const char* name) {
  if (not_null(given, name)->size <= sizeof given->size) {
    throw Error(CUBINET_INVALID_ARGUMENT,
                std::string("set ") + name + "->size to the size of the struct");
  }
  return given->size;
}

// Fields the caller does not know are zero. Fields this release does not know must be.
template <typename Struct>
Struct read(const Struct* given, const char* name) {
  const size_t size = size_of(given, name);
  const auto* bytes = reinterpret_cast<const char*>(given);
  if (size > sizeof(Struct) &&
      std::any_of(bytes + sizeof(Struct), bytes + size, [](char byte) { return byte != 0; })) {
    throw Error(CUBINET_INVALID_ARGUMENT,
                std::string(name) + " uses fields of a newer cubinet; upgrade the library");
  }
  Struct value{};
  std::memcpy(&value, given, std::min(size, sizeof value));
  value.size = sizeof value;  // it may be handed on to a library of a later release
  return value;
}

template <typename Struct>
void write(Struct value, Struct* given, const char* name) {
  value.size = size_of(given, name);
  std::memcpy(given, &value, std::min(value.size, sizeof value));
}

}  // namespace cubinet::boundary
