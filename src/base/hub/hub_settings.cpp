#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <cstdlib>
#include <initializer_list>

#include "base/hub/hub_settings.h"

namespace triax {
namespace {

// The first of these variables that is set and not empty.
std::string variable(std::initializer_list<const char*> names, const std::string& fallback = {}) {
  for (const char* name : names) {
    const char* value = std::getenv(name);
    if (value != nullptr && *value != '\0') return value;
  }
  return fallback;
}

bool is_switched_on(std::initializer_list<const char*> names) {
  std::string value = variable(names);
  for (char& letter : value) letter = std::tolower(static_cast<unsigned char>(letter));
  return value == "1" || value == "on" || value == "yes" || value == "true";
}

double seconds_in(const char* name, double fallback) {
  const double seconds = std::strtod(variable({name}).c_str(), nullptr);
  return seconds > 0 ? std::min(seconds, 86'400.0) : fallback;
}

std::string find_hub_token(const Path& home) {
  if (is_switched_on({"HF_HUB_DISABLE_IMPLICIT_TOKEN"})) return {};
  std::string token = variable({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"});
  const Path file = expand_home(variable({"HF_TOKEN_PATH"}, home / "token"));
  // In a shared HF_HOME, the file may be another user's.
  if (token.empty() && access(file.c_str(), R_OK) == 0) token = read_text_file(file, 1 << 16);
  std::erase_if(token, [](unsigned char letter) { return letter <= ' '; });
  return token;
}

}  // namespace

HubSettings HubSettings::from_environment() {
  const Path home =
      expand_home(variable({"HF_HOME"}, variable({"XDG_CACHE_HOME"}, "~/.cache") + "/huggingface"));
  HubSettings settings;
  settings.cache =
      absolute(expand_home(variable({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}, home / "hub")));
  settings.endpoint = variable({"HF_ENDPOINT"}, settings.endpoint);
  while (settings.endpoint.ends_with('/')) settings.endpoint.pop_back();
  settings.token = find_hub_token(home);
  settings.offline = is_switched_on({"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"});
  settings.answer_seconds = seconds_in("HF_HUB_ETAG_TIMEOUT", settings.answer_seconds);
  settings.stall_seconds = seconds_in("HF_HUB_DOWNLOAD_TIMEOUT", settings.stall_seconds);
  return settings;
}

}  // namespace triax
