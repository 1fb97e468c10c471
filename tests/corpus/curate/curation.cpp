#include "curation.h"

#include <fmt/core.h>

#include "base/hash.h"
#include "base/line_log.h"
#include "base/random.h"
#include "corpus/records/text_stream.h"

namespace triax::testing {

using namespace corpus;

std::string made_up_text(uint64_t seed, int64_t words, const std::string& prefix) {
  std::string text;
  for (int64_t word = 0; word < words; ++word) {
    text += fmt::format("{}{}{}{}", word > 0 ? " " : "", prefix, random_bits(seed, word) % 5000,
                        word % 10 == 9 ? "." : "");
  }
  return text;
}

std::string json_lines(const Texts& texts) {
  std::string lines;
  for (const std::string& text : texts) lines += Json{{"text", text}}.dump() + "\n";
  return lines;
}

std::vector<Json> parse_lines(const std::string& text) {
  std::vector<Json> records;
  for (const std::string_view line : finished_lines(text)) records.push_back(Json::parse(line));
  return records;
}

void Curation::recipe(const std::string& rest) const {
  write("recipe.toml", "output = 'corpus'\nsources = [{ name = 'web', paths = ['web'] }]\n" + rest);
}

Texts Curation::words(const Texts& extra) const {
  Texts all = {triax_program(), "curate", "recipe.toml"};
  all.insert(all.end(), extra.begin(), extra.end());
  return all;
}

Outcome Curation::try_run(const Texts& extra, int processes) const {
  Texts all = processes > 0 ? mpirun(processes) : Texts();
  for (const std::string& word : words(extra)) all.push_back(word);
  return run_program(all, path());
}

Outcome Curation::run(const Texts& extra, int processes) const {
  Outcome outcome = try_run(extra, processes);
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  return outcome;
}

std::vector<Json> Curation::documents(const std::string& source) const {
  std::string lines;
  for (const Path& file : expand_glob(path() / "corpus" / source / "*")) {
    lines += read_whole_text(file);
  }
  return parse_lines(lines);
}

Texts Curation::texts(const std::string& source) const {
  Texts all;
  for (const Json& document : documents(source)) all.push_back(document.at("text"));
  return all;
}

Texts Curation::ids(const std::string& source) const {
  Texts all;
  for (const Json& document : documents(source)) all.push_back(document.at("id"));
  return all;
}

std::vector<Json> Curation::log(const std::string& name) const {
  return parse_lines(read_file(path() / "corpus" / name));
}

Json Curation::stats() const { return Json::parse(read_file(path() / "corpus/stats.json")); }

Json Curation::account(const std::string& stage, const std::string& source) const {
  return stats().at("stages").at(stage).at(source);
}

std::map<std::string, std::string> Curation::hashes(const std::string& folder) const {
  std::map<std::string, std::string> found;
  for (const Path& file : std::filesystem::recursive_directory_iterator(path() / folder)) {
    const std::string name = file.lexically_relative(path() / folder);
    if (is_directory(file) || ("/" + name).find("/.") != std::string::npos) continue;
    found[name] = hash_text(MappedFile(file).bytes());
  }
  return found;
}

}  // namespace triax::testing
