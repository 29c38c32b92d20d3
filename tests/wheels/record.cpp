// Gives Python the stand-in's records.
#include <iomanip>
#include <sstream>

#include "support/stand_in.hpp"

extern "C" [[gnu::visibility("default")]] int loaded_libraries() {
  return stand_in::control().counts().libraries;
}

// Those since the last call, as JSON.
extern "C" [[gnu::visibility("default")]] const char* take_launches() {
  std::ostringstream json;
  const auto triple = [&](const char* name, const stand_in::Triple& extent) {
    json << '"' << name << "\": [" << extent[0] << ',' << extent[1] << ',' << extent[2] << "],";
  };
  const char* separator = "";
  for (const stand_in::Launch& launch : stand_in::control().take_launches()) {
    json << separator << '{';
    separator = ",";
    triple("grid", launch.grid);
    triple("block", launch.block);
    triple("cluster", launch.cluster);
    json << R"("device": )" << launch.device << R"(, "shared_memory": )" << launch.shared_memory
         << R"(, "dependent": )" << launch.dependent << R"(, "cooperative": )" << launch.cooperative
         << R"(, "stream": )" << reinterpret_cast<uintptr_t>(launch.stream) << R"(, "arguments": ")"
         << std::hex;
    for (const std::string& argument : launch.arguments) {
      for (const char byte : argument) json << std::setw(2) << std::setfill('0') << (byte & 255);
    }
    json << std::dec << "\"}";
  }
  static std::string text;
  text = '[' + json.str() + ']';
  return text.c_str();
}
