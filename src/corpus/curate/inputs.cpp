#include "corpus/curate/inputs.h"

#include <sys/stat.h>

#include <algorithm>

#include "base/error.h"
#include "base/hash.h"
#include "base/unicode.h"
#include "corpus/curate/filter.h"
#include "corpus/records/input_files.h"

namespace triax::corpus::curate {
namespace {

// What opening a file costs, as bytes. It keeps groups of small files short.
constexpr int64_t bytes_per_opening = 4096;

size_t shared_folder_length(const std::vector<Path>& files) {
  std::string_view shared = files[0].native();
  for (const Path& file : files) {
    shared = shared.substr(0, std::ranges::mismatch(shared, file.native()).in1 - shared.begin());
  }
  return shared.rfind('/') + 1;
}

struct stat status_of_input(const Path& file) {
  struct stat status{};
  if (stat(file.c_str(), &status) != 0) throw InputError("{}: no such file", file.string());
  if (!S_ISREG(status.st_mode)) {
    throw InputError("{}: is a pipe or a folder, which cannot be resumed from; name a file",
                     file.string());
  }
  return status;
}

std::string describe_state(const struct stat& status) {
  return fmt::format("{} {}.{}\n", status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec);
}

void add_source(const Recipe& recipe, size_t source, Inputs& inputs) {
  const std::string& name = recipe.sources[source].name;
  const std::vector<Path>& paths = recipe.sources[source].paths;
  for (const Path& path : paths) refuse_inside_output(path, recipe);
  const InputFiles found =
      find_input_files({paths.begin(), paths.end()}, {.takes_web = true, .output = recipe.output});
  if (!found.skipped.empty()) {
    inputs.notes.push_back(name + ": skipped files: " + describe_skipped(found.skipped));
  }
  const size_t name_begin = shared_folder_length(found.files);
  RunningHash state;
  int64_t load = recipe.part_size;
  const auto source_files = std::make_shared<const std::vector<Path>>(found.files);
  for (const Path& path : found.files) {
    const struct stat status = status_of_input(path);
    const InputFile file{path, name_begin, status.st_size};
    state.add(file.name() + " " + describe_state(status));
    if (load >= recipe.part_size) {
      inputs.groups.push_back({.source = source,
                               .source_files = source_files,
                               .first_file = static_cast<size_t>(&path - found.files.data())});
      load = 0;
    }
    load += file.bytes + bytes_per_opening;
    inputs.groups.back().bytes += file.bytes;
    inputs.groups.back().files.push_back(file);
  }
  inputs.description += fmt::format("{}'s files = {}\n", name, state.text());
}

}  // namespace

std::string InputFile::name() const { return to_valid_utf8(path.substr(name_begin)); }

void refuse_inside_output(const Path& input, const Recipe& recipe) {
  if (names_hub_data(input) || !lies_within(input, recipe.output)) return;
  throw InputError("{}: is an input, but lies in the output folder; move it or change `output`",
                   input.string());
}

Inputs find_inputs(const Recipe& recipe) {
  Inputs inputs;
  // Earlier corpora are read first, since de-duplication keeps the first of a match.
  const size_t count = recipe.sources.size();
  for (size_t i = 0; i < count; ++i) add_source(recipe, (recipe.own_sources() + i) % count, inputs);
  for (const auto& filter : recipe.filters) {
    for (int number = 1; const Path& file : filter->files()) {
      refuse_inside_output(file, recipe);
      inputs.description += fmt::format("file {} of [{}] = {}", number++, filter->name(),
                                        describe_state(status_of_input(file)));
    }
  }
  if (recipe.classifier && recipe.classifier->model) {
    const Path& model = *recipe.classifier->model;
    refuse_inside_output(model, recipe);
    inputs.description += "quality.model's file = " + describe_state(status_of_input(model));
  }
  return inputs;
}

}  // namespace triax::corpus::curate
