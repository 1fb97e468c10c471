#include "model/load/open_model.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <memory>
#include <utility>

#include "base/error.h"
#include "model/checkpoint/folder.h"
#include "model/hf/lora.h"
#include "model/hf/weights.h"
#include "model/load/adapters.h"
#include "model/load/model_files.h"
#include "runtime/comm/host.h"

namespace triax::model {
namespace {

StoredModel read_hugging_face_settings(const Path& folder) {
  Companions companions = read_companions(folder);
  const ModelConfig config = parse_hf_config(companions, folder);
  const Tokenizer tokenizer = Tokenizer::load(folder).limited_to(config.vocab);
  SpecialTokens special = parse_hf_special_tokens(companions, folder, tokenizer);
  // Added tokens, such as one for padding, may lie beyond the embedding unless every text has them.
  const auto end = special.end_of_document ? special.end_of_document : tokenizer.end_of_document();
  if (tokenizer.ordinary_ids() > config.vocab || std::max(special.start, end) >= config.vocab) {
    throw InputError(
        "{}: vocab_size = {} is less than the tokenizer's {} ids; are both one model's?",
        (folder / hf_config_file).string(), config.vocab, tokenizer.vocab_size());
  }
  return {.folder = folder,
          .config = config,
          .tokenizer = tokenizer,
          .special = std::move(special),
          .companions = std::move(companions)};
}

StoredModel open_hugging_face(const Path& folder) {
  StoredModel model = read_hugging_face_settings(folder);
  model.load_alone =
      std::bind_front(&HfWeights::load, std::make_shared<const HfWeights>(folder, model.config));
  return model;
}

bool is_peft_folder(const Path& path) {
  std::error_code ignored;
  return exists(path / peft_config_file, ignored) && !exists(path / hf_weights_file, ignored) &&
         !exists(path / hf_index_file, ignored);
}

// Its name as StoredAdapter has it, and its folder.
std::pair<std::string, Path> find_peft_base(const Path& folder) {
  const Path beside = folder / peft_base_folder;
  const std::string name =
      is_hugging_face_folder(beside) ? beside.string() : read_peft_base_name(folder);
  try {
    const Path found = find_whole_model(name);
    check_hugging_face_settings(found);
    return {found == expand_home(name) ? absolute(found).string() : name, found};
  } catch (const InputError& error) {
    throw InputError("{}: its base_model_name_or_path cannot be opened: {}",
                     (folder / peft_config_file).string(), error.what());
  }
}

// A trainer saves the tokenizer and the chat template that it used beside the adapter.
StoredModel open_peft_adapter(const Path& folder) {
  const auto [base_name, base] = find_peft_base(folder);
  StoredModel model = open_hugging_face(base);
  Companions own = read_companions(folder);
  own.erase(hf_config_file);
  if (find_chat_template(own, folder)) model.companions.erase(hf_chat_template_file);
  own.merge(model.companions);
  model.companions = std::move(own);
  if (exists(folder / "tokenizer.json"))
    model.tokenizer = Tokenizer::load(folder).limited_to(model.config.vocab);
  model.special = parse_hf_special_tokens(model.companions, folder, model.tokenizer);
  model.folder = folder;

  const LoraConfig lora = read_peft_config(folder, model.config);
  const auto weights = std::make_shared<const HfWeights>(
      folder / peft_weights_file, peft_tensors(lora, model.config), peft_config_file);
  attach_adapter({lora, base_name, model.load_alone, std::bind_front(&HfWeights::load, weights)},
                 model);
  return model;
}

Path find_model_checkpoint(const Path& path) {
  try {
    return find_checkpoint(path);
  } catch (const InputError& error) {
    std::error_code ignored;
    if (exists(path / hf_weights_file, ignored) || exists(path / hf_index_file, ignored)) {
      throw InputError("{}: has weights but no {}; fetch that too", path.string(), hf_config_file);
    }
    throw InputError("{}, or a Hugging Face folder with a {}", error.what(), hf_config_file);
  }
}

StoredModel open_checkpoint_model(const Checkpoint& checkpoint) {
  StoredModel model{.folder = checkpoint.folder(),
                    .step = checkpoint.step(),
                    .config = read_model_config(checkpoint),
                    .tokenizer = read_tokenizer(checkpoint),
                    .load_alone = checkpoint.loader(),
                    .companions = read_companions(checkpoint)};
  model.tokenizer = model.tokenizer.limited_to(model.config.vocab);
  // A model that triax trained from scratch has a start token only if its documents had one.
  if (model.companions.contains(hf_config_file)) {
    model.special = parse_hf_special_tokens(model.companions, model.folder, model.tokenizer);
  }
  const SpecialTokens trained = read_document_tokens(checkpoint);
  if (trained.start) model.special.start = trained.start;
  if (trained.end_of_document) model.special.end_of_document = trained.end_of_document;
  model.special.end_of_turn = trained.end_of_turn;
  if (const std::optional<LoraConfig> lora = std::exchange(model.config.lora, std::nullopt)) {
    const BaseRecord base = read_base_record(checkpoint);
    attach_adapter(
        {*lora, base.name, open_base(checkpoint, base.checksum).loader(), checkpoint.loader()},
        model);
  }
  return model;
}

// Each process finds the model by itself, and meanwhile a run may save, or a Hub branch may move.
// A Hub model's folder is named by its commit.
std::string version_of(const StoredModel& model) {
  return model.step ? fmt::format("step {}", *model.step) : model.folder.filename().string();
}

void require_one_version(runtime::Group& world, const Path& path, const std::string& own) {
  const std::string first = runtime::on_first_rank(world, [&] { return own; });
  runtime::together(world, [&] {
    if (own == first) return;
    throw InputError(
        "{}: changed while the job started, so that rank 0 found {} and rank {} found {}; try "
        "again, or name one checkpoint or commit",
        path.string(), first, world.rank(), own);
  });
}

}  // namespace

bool is_hugging_face_folder(const Path& path) {
  std::error_code ignored;
  return exists(path / hf_config_file, ignored) && !is_triax_model(path);
}

void check_hugging_face_settings(const Path& folder) { read_hugging_face_settings(folder); }

StoredModel open_model(const Path& path) {
  StoredModel model = is_peft_folder(path) ? open_peft_adapter(path)
                      : is_hugging_face_folder(path)
                          ? open_hugging_face(path)
                          : open_checkpoint_model(Checkpoint::open(find_model_checkpoint(path)));
  model.config.init_std = std::sqrt(1.0 / static_cast<double>(3 * model.config.hidden));

  SpecialTokens& special = model.special;
  if (!special.end_of_document) special.end_of_document = model.tokenizer.end_of_document();
  for (const std::optional<int32_t> end : {special.end_of_document, special.end_of_turn}) {
    if (end && std::ranges::count(special.stops, *end) == 0) special.stops.push_back(*end);
  }
  model.load = [load = model.load_alone, path, version = version_of(model)](
                   runtime::Group& world, std::span<const TensorSlice> slices,
                   runtime::Stream& stream, double stall_seconds) {
    require_one_version(world, path, version);
    load_together(load, world, slices, stream, stall_seconds);
  };
  return model;
}

StoredTokenizer open_tokenizer(const Path& path) {
  std::error_code ignored;
  Path folder = path;
  if (path.filename() == "tokenizer.json")
    folder = path.has_parent_path() ? path.parent_path() : ".";
  if (is_peft_folder(path) || (is_triax_model(folder) &&
                               (folder == path || exists(folder / manifest_file_name, ignored)))) {
    return open_model(folder).stored_tokenizer();
  }
  const Tokenizer tokenizer = Tokenizer::load(path);
  Companions companions = is_directory(folder, ignored) ? read_companions(folder) : Companions();
  // A tokenizer may share its folder with another program's config.json.
  if (companions[hf_config_file].find("model_type") == std::string::npos) {
    companions.erase(hf_config_file);
  }
  SpecialTokens special = find_hf_special_tokens(companions, folder, tokenizer);
  if (!special.end_of_document) special.end_of_document = tokenizer.end_of_document();
  return {tokenizer, std::move(special), std::move(companions), folder};
}

}  // namespace triax::model
