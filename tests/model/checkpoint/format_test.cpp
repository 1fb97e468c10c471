// What is saved comes back on any layout, and what is not intact never does.
#include <rapidcheck.h>

#include <fstream>

#include "base/hash.h"
#include "model/checkpoint/safetensors.h"
#include "saving.h"

namespace triax::testing {
namespace {

using namespace model;
using namespace runtime;

int64_t pick(int64_t begin, int64_t end) {
  return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange(begin, end));
}

// Cuts the slice at random, and deals the parts out.
void deal(const TensorSlice& slice, int cuts, Tiling& tiling) {
  if (cuts == 0 || pick(0, 5) == 0) {
    tiling[pick(0, std::ssize(tiling))].push_back(slice);
    return;
  }
  const auto axis = pick(0, 2) == 0 ? &Region::rows : &Region::cols;
  TensorSlice first = slice;
  TensorSlice second = slice;
  const Range range = slice.region.*axis;
  (first.region.*axis).end = (second.region.*axis).begin = pick(range.begin, range.end + 1);
  deal(first, cuts - 1, tiling);
  deal(second, cuts - 1, tiling);
}

// Two ranks whose files have several blocks, with rows that straddle them.
Tiling large_tiling() {
  return {{{"big", 1201, 1001, {{0, 1201}, {0, 500}}}},
          {{"big", 1201, 1001, {{0, 1201}, {500, 1001}}}}};
}

void overwrite(const Path& path, const std::string& bytes) {
  std::ofstream(path, std::ios::binary) << bytes;
}

std::string flipped(std::string bytes, size_t place) {
  bytes[place] ^= 1 << (place % 8);
  return bytes;
}

// Edits the manifest, without its white space, and gives it a matching checksum.
void reseal(const Path& folder, const std::string& from, const std::string& to) {
  std::string text = read_file(folder / "manifest.json");
  text.erase(0, text.find('\n') + 1);
  std::erase_if(text, [](char letter) { return letter == ' ' || letter == '\n'; });
  text.replace(text.find(from), from.size(), to);
  overwrite(folder / "manifest.json", "{\"checksum\": \"" + hash_text(text) + "\",\n" + text);
}

TEST(Format, AnyTilingLoadsOnAnyOther) {
  EXPECT_TRUE(rc::check([] {
    Tiling saved(pick(1, 5));
    Tiling loaded(pick(1, 5));
    for (const char* name : {"a", "moment1/a", "quote\"é"}) {
      const int64_t rows = pick(1, 20);
      const int64_t cols = pick(1, 10);
      deal({name, rows, cols, {{0, rows}, {0, cols}}}, 4, saved);
      deal({name, rows, cols, {{0, rows}, {0, cols}}}, 4, loaded);
    }
    const TemporaryFolder folder;
    const auto checkpoint = Checkpoint::open(save_step({folder.path()}, 3, saved, pick(0, 2) == 0));
    checkpoint.verify();
    for (const std::vector<TensorSlice>& rank : loaded) {
      RC_ASSERT(loads_exactly(checkpoint, rank, pick(0, 2) == 0 ? DType::fp32 : DType::bf16));
    }
  }));
}

TEST(Format, TilingCheckAgreesWithCounting) {
  EXPECT_TRUE(rc::check([] {
    Tiling tiling(1);
    deal({"a", 4, 4, {{0, 4}, {0, 4}}}, 4, tiling);
    Manifest manifest{0, "null", {{"a", {4, 4}}}, {{"file"}}};
    std::vector<int> counts(16);
    for (const TensorSlice& slice : tiling[0]) {
      auto [rows, cols] = slice.region;
      if (rows.empty() || cols.empty()) continue;
      if (pick(0, 4) == 0) rows = {0, rows.size()};  // moved, so the total area stays right
      manifest.files[0].slices.push_back({"a", {rows, cols}});
      for (int i = 0; i < 16; ++i) counts[i] += rows.contains(i / 4) && cols.contains(i % 4);
    }
    RC_ASSERT(find_flaw(manifest).empty() == (counts == std::vector<int>(16, 1)));
  }));
}

TEST(Format, PiecesOfManyBlocksLoad) {
  const TemporaryFolder folder;
  for (const bool background : {false, true}) {
    const auto checkpoint =
        Checkpoint::open(save_step({folder.path()}, background, large_tiling(), background));
    const std::vector<TensorSlice> places = {{"big", 1201, 1001, {{0, 1201}, {0, 1001}}},
                                             {"big", 1201, 1001, {{7, 1200}, {500, 1001}}}};
    EXPECT_TRUE(loads_exactly(checkpoint, places, background ? DType::fp32 : DType::bf16));
  }
}

TEST(Format, StateAndFilesComeBackExactly) {
  const TemporaryFolder folder;
  const std::string state =
      R"({"a":[0.30000000000000004,5e-324,1.7976931348623157e+308,-0.0,1.0],)"
      R"("b":[18446744073709551615,-9223372036854775808,9007199254740993],"c":"é\n\"[{"})";
  const std::string binary("\0\xff\r\n", 4);
  on_ranks(1, [&](Group& world, Stream& stream) {
    CheckpointWriter(world, {folder / "a run é"})
        .save({5, {}, state, {{"b", binary}, {"e", ""}}}, stream);
  });
  const auto checkpoint = Checkpoint::open(folder / "a run é/step-5");
  EXPECT_EQ(checkpoint.state(), state);
  EXPECT_EQ(checkpoint.file("b"), binary);
  EXPECT_EQ(checkpoint.file("e"), "");
  EXPECT_THAT(message_of<InputError>([&] { checkpoint.file("c"); }), HasSubstr("without c"));
}

// This folder was written by the first release. It is never regenerated.
TEST(Format, VersionOneStillOpens) {
  const auto checkpoint = Checkpoint::open(source_path("tests/model/checkpoint/version-1/step-7"));
  checkpoint.verify();
  EXPECT_EQ(checkpoint.step(), 7);
  EXPECT_EQ(checkpoint.state(), R"({"samples":12})");
  EXPECT_EQ(checkpoint.file("config.toml"), "seed = 1\n");
  EXPECT_EQ(checkpoint.shape("a.weight"), (MatrixShape{4, 6}));
  EXPECT_TRUE(loads_exactly(checkpoint));
}

TEST(Format, PythonReassemblesTheMatrices) {
  SKIP_WITHOUT(peer_python());
  const TemporaryFolder folder;
  const Outcome outcome =
      run_program({peer_python(), source_path("tests/model/checkpoint/reassemble.py"),
                   save_step({folder.path()}, 2), folder / "values"});
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  std::string expected;
  for (const TensorSlice& matrix : small_matrices())
    expected += made_up_bytes(matrix, 2, DType::fp32);
  EXPECT_EQ(read_file(folder / "values"), expected);
}

TEST(Format, AnotherModelIsRefused) {
  const TemporaryFolder folder;
  const auto checkpoint = Checkpoint::open(save_step({folder.path()}, 1));
  const auto load = [&](const TensorSlice& slice) {
    return message_of<InputError>([&] { loads_exactly(checkpoint, {slice}); });
  };
  EXPECT_THAT(load({"b.weight", 4, 6, {{0, 1}, {0, 1}}}), HasSubstr("has no \"b.weight\""));
  EXPECT_THAT(load({"a.weight", 6, 4, {{0, 1}, {0, 1}}}),
              HasSubstr("is 4×6, where this model has 6×4"));
}

TEST(Damage, EveryFlippedByteAndEveryCutIsNamed) {
  const TemporaryFolder folder;
  const Path saved = save_step({folder.path()}, 1);
  for (const std::string& name : names_in(saved)) {
    const std::string intact = read_file(saved / name);
    const auto expect_named = [&] {
      EXPECT_THAT(message_of<DamagedCheckpoint>([&] { Checkpoint::open(saved).verify(); }),
                  HasSubstr(saved / name));
      if (name == "rank-00002.safetensors") return;  // nothing needs it
      EXPECT_THAT(message_of<DamagedCheckpoint>([&] {
                    loads_exactly(Checkpoint::open(saved));
                    Checkpoint::open(saved).file("config.toml");
                  }),
                  HasSubstr(saved / name));
    };
    const auto replace = [&](const std::string& bytes) {
      remove(saved / name);
      overwrite(saved / name, bytes);
    };
    for (size_t place = 0; place < intact.size(); ++place) {
      replace(flipped(intact, place));
      expect_named();
      replace(intact.substr(0, place));
      expect_named();
    }
    replace(intact + " ");
    expect_named();
    remove(saved / name);
    expect_named();
    replace(intact);
  }
  Checkpoint::open(saved).verify();
}

TEST(Damage, EachBlockIsInOneShareAndSpoilsOnlyItsOwnReaders) {
  const TemporaryFolder folder;
  const auto checkpoint = Checkpoint::open(save_step({folder.path()}, 1, large_tiling()));
  const Path file = checkpoint.folder() / "rank-00001.safetensors";
  const std::string intact = read_file(file);
  EXPECT_EQ(checkpoint.manifest().files.back().checksums.at(1),
            hash_bytes(intact.substr(1 << 20, 1 << 20)));
  for (const size_t place : {size_t{1} << 20, (size_t{2} << 20) - 1, intact.size() - 1}) {
    overwrite(file, flipped(intact, place));
    for (const int parts : {1, 2, 3, 20}) {
      int found = 0;
      for (int part = 0; part < parts; ++part) {
        try {
          checkpoint.verify(part, parts);
        } catch (const DamagedCheckpoint&) {
          ++found;
        }
      }
      EXPECT_EQ(found, 1) << place << " " << parts;
    }
    EXPECT_TRUE(loads_exactly(checkpoint, {{"big", 1201, 1001, {{0, 100}, {0, 1001}}}}));
    EXPECT_THROW(loads_exactly(checkpoint, large_tiling()[1]), DamagedCheckpoint);
  }
}

TEST(Damage, ANewerVersionIsNotDamage) {
  const TemporaryFolder folder;
  save_step({folder.path()}, 1);
  reseal(save_step({folder.path()}, 2), R"("format_version":1,"step")",
         R"("format_version":2,"x")");
  EXPECT_THAT(message_of<InputError>([&] { resume(folder.path()); }),
              HasSubstr("format version 2"));
  EXPECT_THAT(names_in(folder.path()), ::testing::ElementsAre("step-1", "step-2"));
}

TEST(Damage, AManifestWithAGoodChecksumIsStillChecked) {
  const std::vector<std::array<std::string, 3>> edits = {
      {"\"config.toml\"", "\"../config.toml\"", "cannot name a file"},
      {"\"config.toml\"", "\"rank-00000.safetensors\"", "listed twice"},
      {"\"bytes\":9", "\"bytes\":9223372036854775807", "checksums for"},
      {"\"step\":1", "\"step\":-1", "not a whole number"},
      {"\"step\":1", "\"stop\":1", "\"step\" is missing"},
      {"[4,6]", "[4611686018427387904,6]", "impossible shape"},
      {"[4,6]", "[5,6]", "leave out row 4, column 0"},
      {"[4,6]", "[4,5]", "not part of a matrix"},
      {"\"rows\":[3,5]", "\"rows\":[2,5]", "overlap at row 2"},
      {"12}", std::string(100000, '[') + std::string(100000, ']') + "}", "nests deeper"}};
  const TemporaryFolder folder;
  const Path saved = save_step({folder.path()}, 1);
  const std::string intact = read_file(saved / "manifest.json");
  for (const auto& [from, to, cause] : edits) {
    reseal(saved, from, to);
    EXPECT_THAT(message_of<DamagedCheckpoint>([&] { Checkpoint::open(saved); }), HasSubstr(cause));
    overwrite(saved / "manifest.json", intact);
  }
}

std::string with_length(const std::string& header) {
  const uint64_t length = header.size();
  return std::string(reinterpret_cast<const char*>(&length), 8) + header;
}

TEST(Safetensors, ReadsOtherTypesScalarsAndMetadata) {
  const std::string start = with_length(
      R"({"__metadata__":{"format":"pt"},"w":{"dtype":"BF16","shape":[2,3],"data_offsets":[8,20]},)"
      R"("n":{"dtype":"I64","shape":[],"data_offsets":[0,8]},)"
      R"("e":{"dtype":"F32","shape":[0],"data_offsets":[8,8]}})");
  const int64_t size = std::ssize(start);
  const auto tensors = parse_safetensors_header(start, size + 20);
  ASSERT_EQ(tensors.size(), 3);
  EXPECT_EQ(tensors.at("w").bytes, (Range{size + 8, size + 20}));
  EXPECT_THAT(tensors.at("w").shape, ::testing::ElementsAre(2, 3));
}

TEST(Safetensors, RefusesHeadersThatDoNotFitTheFile) {
  const auto entry = [](const std::string& name, const std::string& shape,
                        const std::string& span) {
    return fmt::format(R"("{}":{{"dtype":"F32","shape":[{}],"data_offsets":[{}]}})", name, shape,
                       span);
  };
  const std::vector<std::pair<std::string, std::string>> cases = {
      {entry("a", "4611686018427387906", "0,8"), "too large"},
      {entry("a", "3", "0,12"), "beyond the file"},
      {entry("a", "1", "0,8"), "do not match"},
      {entry("a", "2", "8,0"), "do not match"},
      {entry("a", "-2", "0,8"), "not a whole number"},
      {entry("a", "1", "4,8"), "no tensor"},
      {entry("a", "2", "0,8") + "," + entry("b", "1", "4,8"), "two tensors"},
      {"\"a\":1", "\"dtype\" is missing"},
      {"\"a\"", "not valid JSON"}};
  for (const auto& [entries, cause] : cases) {
    const std::string start = with_length("{" + entries + "}");
    EXPECT_THAT(refusal([&] { parse_safetensors_header(start, std::ssize(start) + 8); }),
                HasSubstr(cause));
  }
  EXPECT_THAT(refusal([] { safetensors_header_bytes(std::string(8, '\xff'), INT64_MAX); }),
              HasSubstr("claims"));
}

}  // namespace
}  // namespace triax::testing
