#include "train/config/model_name.h"

#include "base/error.h"
#include "model/checkpoint/folder.h"

namespace triax::train {
namespace {

Path without_links(const Path& path) {
  std::error_code error;
  const Path resolved = weakly_canonical(path, error);
  return error ? path.lexically_normal() : resolved;
}

// What the value's path is relative to: the run file's folder, or for --set the working folder.
Path base_of(const Config& value) {
  Path base = value.path();
  for (const Path& part : Path(value.text())) {
    if (part != "." && !part.empty()) base = base.parent_path();
  }
  return base;
}

bool is_on_disk(const Config& value) {
  std::error_code ignored;
  return exists(value.path(), ignored);
}

}  // namespace

FoundModel locate_model(const Config& value, bool with_weights, const FindModel& find_model) {
  if (is_on_disk(value)) return {value.path(), value.path()};
  try {
    return {value.text(), find_model(value.text(), base_of(value), with_weights)};
  } catch (const InputError& error) {
    value.refuse(error.what());
  }
}

std::string name_seen_from(const Path& folder, const Path& name) {
  if (!name.is_absolute()) return name.string();
  const Path way = without_links(name).lexically_relative(without_links(folder));
  return (way.string().starts_with('.') ? way : "." / way).string();
}

Path name_meant_in(const Path& folder, const std::string& text) {
  return text.starts_with('.') ? (without_links(folder) / text).lexically_normal() : Path(text);
}

bool names_model(const Config& value, const Path& name) {
  if (!name.is_absolute()) return name == value.text() && !is_on_disk(value);
  const Path given = without_links(value.path());
  const Path holder = name.parent_path();
  const bool is_checkpoint = name.filename().string().starts_with("step-");
  return name == given ||
         (is_checkpoint &&
          (holder == given || holder == without_links(model::checkpoints_folder(given))));
}

}  // namespace triax::train
