#include "model/load/find_model.h"

#include <atomic>
#include <future>

#include "base/progress.h"
#include "model/load/mock_hub.h"

namespace triax::testing {
namespace {

using namespace model;

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::IsEmpty;
using ::testing::SizeIs;

class Hub : public ::testing::Test, public MockHub {
 protected:
  Hub() {
    for (int i = 0; weights.size() < 100'000; ++i) weights += std::to_string(i);
    for (const char* file : {"config.json", "tokenizer.json", "vocab.json", "pytorch_model.bin"}) {
      put(file, file);
    }
    put("model.safetensors", weights);
  }

  Path find(const std::string& model = name, ModelFiles wanted = ModelFiles::all) const {
    return find_model(settings, model, folder.path(), wanted);
  }

  std::string refused(const std::string& model = name) const {
    return refusal([&] { find(model); });
  }

  std::string failure() const {
    try {
      find();
    } catch (const Error& error) {
      return error.what();
    }
    return "it succeeded";
  }

  static std::vector<std::string> files_in(const Path& place) {
    std::vector<std::string> names;
    for (const Path& file : expand_glob(place / "*")) names.push_back(file.filename());
    return names;
  }

  // With none of the user's own settings for the Hub.
  Outcome run_with(const std::vector<std::string>& variables,
                   const std::vector<std::string>& words) const {
    std::vector<std::string> all = {"env", "-i", "HOME=" + folder.path().string(),
                                    "HF_ENDPOINT=" + front.url() + "/"};
    all.insert(all.end(), variables.begin(), variables.end());
    all.insert(all.end(), words.begin(), words.end());
    synchronize();
    Outcome outcome = run_program(all, folder.path());
    synchronize();
    return outcome;
  }

  // Replaces the model by one that triax can run.
  void put_real_model() {
    const Outcome outcome =
        run_with({}, {triax_program(), "export", source_path("tests/app/cli/release-1/run"),
                      "--output", "made/here/"});
    ASSERT_EQ(outcome.status, 0) << outcome.err;
    for (const std::string& file : files_in(folder / "made/here")) {
      put(file, read_file(folder / "made/here" / file));
    }
  }

  TemporaryFolder folder;
  std::string weights;
  HubSettings settings{.cache = folder / "cache", .endpoint = front.url(), .retry_seconds = 0};
  Path model_folder = folder / "cache/models--owner--model";
};

TEST_F(Hub, FetchesOnlyWhatIsNeededAndOnlyOnce) {
  EXPECT_EQ(find(name, ModelFiles::tokenizer), model_folder / "snapshots" / commit);
  EXPECT_THAT(files_in(model_folder / "snapshots" / commit),
              ElementsAre("config.json", "tokenizer.json"));
  const Path snapshot = find();
  EXPECT_THAT(files_in(snapshot),
              ElementsAre("config.json", "model.safetensors", "tokenizer.json"));
  EXPECT_EQ(read_file(snapshot / "model.safetensors"), weights);
  EXPECT_EQ(read_symlink(snapshot / "config.json"), "../../blobs/" + files["config.json"].second);
  EXPECT_EQ(read_file(model_folder / "refs/main"), commit);

  front.take_requests();
  EXPECT_EQ(find(), snapshot);
  EXPECT_THAT(front.take_requests(), SizeIs(1));
  EXPECT_EQ(find(name + ("@" + commit)), snapshot);
  EXPECT_THAT(front.take_requests(), IsEmpty());
  EXPECT_EQ(find("owner/model@refs/pr/1"), snapshot);
  EXPECT_EQ(read_file(model_folder / "refs/refs/pr/1"), commit);

  commit = std::string(40, 'b');
  put("config.json", "newer");
  EXPECT_EQ(read_file(find() / "config.json"), "newer");
  EXPECT_THAT(storage.take_requests(), SizeIs(1));
}

TEST_F(Hub, APathWinsAndAMistakeNamesBothTries) {
  EXPECT_THAT(refused("runs/smal"),
              AllOf(HasSubstr("runs/smal: No such file"), HasSubstr("also tried as a Hub name")));
  EXPECT_THAT(refused("owner/model@v9"), HasSubstr("has no revision \"v9\""));
  front.take_requests();
  for (const char* path :
       {"./owner/model", "../model", "a/b/c", "a b", "owner/model@../x", "t.json"}) {
    EXPECT_EQ(find(path), folder / path);
  }
  EXPECT_EQ(find("/owner/model"), "/owner/model");
  EXPECT_EQ(find("~/no-model"), expand_home("~/no-model"));
  folder.write("owner/model/config.json", "");
  EXPECT_EQ(find(), folder / name);
  EXPECT_THAT(front.take_requests(), IsEmpty());
  EXPECT_FALSE(exists(settings.cache));
}

TEST_F(Hub, ANameInALocalFolderIsAPath) {
  create_directory(folder / "owner");
  EXPECT_EQ(find(), folder / name);
  EXPECT_THAT(front.take_requests(), IsEmpty());
  EXPECT_EQ(find("owner/model@main"), model_folder / "snapshots" / commit);
}

TEST_F(Hub, WaitsAsLongAsItIsTold) {
  std::map<std::string, MockAnswer> refusals = {
      {"/api/models/owner/model/revision/main", {429, {{"Retry-After", "1"}}}},
      {"/moved/config.json", {429, {{"RateLimit", "\"resolvers\"; r=0; t=1"}}}},
      {"/model.safetensors", {503, {{"Retry-After", "1"}}}}};
  tamper = [&](const MockRequest& request, MockAnswer& answer) {
    if (const auto first = refusals.extract(request.path)) answer = first.mapped();
  };
  const Stopwatch waited;
  const Path snapshot = find();
  EXPECT_GE(waited.seconds(), 3);

  tamper = [](const MockRequest&, MockAnswer& answer) {
    answer = {429, {{"Retry-After", "Fri, 01 Jan 2100 00:00:00 GMT"}}};
  };
  EXPECT_EQ(find(), snapshot);
  remove_all(settings.cache);
  EXPECT_THAT(failure(), AllOf(HasSubstr("429, with a request to wait"),
                               ::testing::Not(HasSubstr("No such file"))));
}

TEST_F(Hub, AnExpiredTokenDoesNotBlockAPublicModel) {
  settings.token = "hf_expired";
  tamper = [](const MockRequest& request, MockAnswer& answer) {
    if (!request.header("Authorization").empty()) answer = {401};
  };
  EXPECT_EQ(read_file(find() / "model.safetensors"), weights);
  EXPECT_THAT(refused("owner/private"), HasSubstr("HF_TOKEN does not open it"));
}

TEST_F(Hub, TheLastWholeSnapshotStaysInUseWhenABranchMoves) {
  const Path whole = find();
  commit = std::string(40, 'b');
  put("model.safetensors", "newer");
  tamper = [](const MockRequest& request, MockAnswer& answer) {
    if (request.path == "/model.safetensors") answer = {500};
  };
  EXPECT_EQ(find(), whole);
  EXPECT_EQ(find(name, ModelFiles::tokenizer).filename(), commit);
  EXPECT_EQ(read_file(model_folder / "refs/main"), whole.filename());

  folder.write(model_folder / "refs/main", commit);  // as Python does for any one file
  settings.offline = true;
  EXPECT_EQ(find(), whole);
  settings.offline = false;
  tamper = [](auto&&...) {};
  EXPECT_EQ(read_file(find() / "model.safetensors"), "newer");
}

TEST_F(Hub, RedirectsAreFollowedUntilSizeAndHashAreKnown) {
  tamper = [](const MockRequest& request, MockAnswer& answer) {
    answer.headers.erase("X-Linked-Size");
    if (request.path == "/model.safetensors") answer.headers["ETag"] = std::string(64, 'f');
  };
  EXPECT_EQ(read_file(find() / "model.safetensors"), weights);
}

TEST_F(Hub, ASnapshotThatLacksFilesIsNotWhole) {
  const std::string pinned = name + ("@" + commit);
  const std::vector<std::string> optional = {"generation_config.json", "tokenizer_config.json",
                                             "additional_chat_templates/tools.jinja"};
  for (const std::string& file : optional) put(file, file);
  const Path snapshot = find(pinned);
  for (const bool has_listing : {true, false}) {
    if (!has_listing) remove_all(model_folder / ".triax");
    for (const std::string& file : optional) remove(snapshot / file);
    settings.offline = true;
    EXPECT_THAT(refused(pinned), AllOf(HasSubstr(optional[0]), HasSubstr(optional[1])));
    settings.offline = false;
    for (const std::string& file : optional) EXPECT_EQ(read_file(find(pinned) / file), file);
  }

  remove_all(model_folder / ".triax");
  remove(snapshot / optional[0]);
  folder.write(model_folder / ".no_exist" / commit / optional[0], "");
  settings.offline = true;
  EXPECT_EQ(find(pinned), snapshot);
  folder.write(model_folder / "trees" / (commit + ".json"),
               R"({"files": {"chat_template.jinja": {}}})");
  EXPECT_THAT(refused(pinned), HasSubstr("lacks chat_template.jinja"));
}

TEST_F(Hub, TheCacheServesWithoutANetwork) {
  find(name, ModelFiles::tokenizer);
  settings.offline = true;
  EXPECT_THAT(refused(), AllOf(HasSubstr("not whole in the cache"), HasSubstr("HF_HUB_OFFLINE")));
  settings.offline = false;
  const Path snapshot = find();
  front.take_requests();
  settings.offline = true;
  EXPECT_EQ(find(), snapshot);
  EXPECT_THAT(front.take_requests(), IsEmpty());

  settings.offline = false;
  tamper = [](const MockRequest&, MockAnswer& answer) { answer = {200, {}, "gone", 0}; };
  EXPECT_EQ(find(), snapshot);
  EXPECT_THAT(refused("owner/other"), HasSubstr("cannot be reached"));
}

TEST_F(Hub, TheTokenGoesToTheHubAlone) {
  tamper = [](const MockRequest& request, MockAnswer& answer) {
    if (request.path.starts_with("/owner") && request.header("Authorization").empty())
      answer = {403};
  };
  EXPECT_THAT(refused(), AllOf(HasSubstr("gated"), HasSubstr("HF_TOKEN")));
  front.take_requests();
  settings.token = "hf_made_up";
  find();
  for (const MockRequest& request : front.take_requests()) {
    EXPECT_EQ(request.header("Authorization"), "Bearer hf_made_up") << request.path;
  }
  const std::vector<MockRequest> elsewhere = storage.take_requests();
  ASSERT_THAT(elsewhere, SizeIs(1));
  EXPECT_EQ(elsewhere[0].head.find("hf_made_up"), std::string::npos);
}

TEST_F(Hub, ABrokenDownloadGoesOnWhereItEnded) {
  tamper = [](const MockRequest& request, MockAnswer& answer) {
    answer.cut_after = 15'000;
    if (request.header("Range") == "bytes=90000-") answer = {503};
  };
  EXPECT_THAT(failure(), HasSubstr("cannot download model.safetensors"));
  EXPECT_FALSE(exists(model_folder / "refs/main"));
  EXPECT_FALSE(exists(model_folder / "snapshots" / commit / "model.safetensors"));
  storage.take_requests();

  tamper = [](auto&&...) {};
  EXPECT_EQ(read_file(find() / "model.safetensors"), weights);
  EXPECT_EQ(storage.take_requests().at(0).header("Range"), "bytes=90000-");
}

TEST_F(Hub, GetsOverPassingFaults) {
  const Path partial = model_folder / "blobs" / (files["model.safetensors"].second + ".incomplete");
  std::atomic<int> requests = 0;
  tamper = [&](const MockRequest& request, MockAnswer& answer) {
    if (!request.path.starts_with("/moved") && request.path != "/model.safetensors" &&
        ++requests % 2 == 1) {
      answer = {429};
    }
  };
  for (const bool ranges : {true, false}) {
    for (const std::string& left :
         {weights.substr(0, 500), std::string("wrong"), weights, weights + "x"}) {
      honours_ranges = ranges;
      remove_all(settings.cache);
      folder.write(partial, left);
      EXPECT_EQ(read_file(find() / "model.safetensors"), weights);
      EXPECT_FALSE(exists(partial));
    }
  }
}

TEST_F(Hub, WrongBytesNeverEnterTheCache) {
  for (const char* file : {"config.json", "model.safetensors"}) {
    files[file].first[3] ^= 1;
    EXPECT_THAT(failure(), AllOf(HasSubstr(file), HasSubstr("its hash is wrong")));
    EXPECT_THAT(expand_glob(model_folder / "blobs" / (files[file].second + "*")), IsEmpty());
    files[file].first[3] ^= 1;
  }
  tamper = [](const MockRequest& request, MockAnswer& answer) {
    if (request.path == "/model.safetensors") answer.body += "more";
  };
  EXPECT_THAT(failure(), HasSubstr("longer than the server said"));
  tamper = [](const MockRequest& request, MockAnswer& answer) {
    if (request.path.ends_with(".safetensors")) answer = {302, {{"Location", request.path}}};
  };
  EXPECT_THAT(failure(), HasSubstr("redirects too many times"));
}

TEST_F(Hub, NamesFromTheServerStayInTheCache) {
  files.erase("model.safetensors");
  EXPECT_THAT(refused(), HasSubstr("only as pytorch_model.bin"));
  put("model.safetensors.index.json", R"({"weight_map": {"a": "../../../../a.safetensors"}})");
  EXPECT_THAT(refused(), HasSubstr("in its own folder"));
  commit = "../../../commit";
  EXPECT_THAT(refused(), HasSubstr("not a model's listing"));
  commit = std::string(40, 'c');
  files["config.json"].second = "../../../blob";
  EXPECT_THAT(failure(), HasSubstr("does not give its size and hash"));
  EXPECT_THAT(files_in(folder.path()), ElementsAre("cache"));
}

TEST_F(Hub, RanksShareOneDownloadOfEachShard) {
  files.erase("model.safetensors");
  for (const std::string shard : {"a", "b", "unused"}) put(shard + ".safetensors", shard + weights);
  put("model.safetensors.index.json",
      R"({"weight_map": {"x": "a.safetensors", "y": "b.safetensors", "z": "a.safetensors"}})");
  std::vector<std::future<std::string>> ranks(4);
  for (auto& rank : ranks) {
    rank = std::async(std::launch::async, [&] { return read_file(find() / "b.safetensors"); });
  }
  for (auto& rank : ranks) EXPECT_EQ(rank.get(), "b" + weights);
  EXPECT_THAT(storage.take_requests(), SizeIs(2));
}

TEST_F(Hub, CommandsTakeANameAndTheUsualVariables) {
  put_real_model();
  folder.write("text.txt", "Some words.");
  const auto tokenize = [&](const std::vector<std::string>& variables, const Path& cache) {
    const Outcome outcome =
        run_with(variables, {triax_program(), "tokenize", "text.txt", "--tokenizer", name,
                             "--output", "tokens", "--overwrite"});
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    EXPECT_TRUE(exists(folder / cache / "models--owner--model/refs/main")) << cache;
    return front.take_requests().at(0).header("Authorization");
  };
  folder.write("home/token", "from_file\r\n");
  EXPECT_EQ(tokenize({}, ".cache/huggingface/hub"), "");
  EXPECT_EQ(tokenize({"XDG_CACHE_HOME=xdg"}, "xdg/huggingface/hub"), "");
  EXPECT_EQ(tokenize({"XDG_CACHE_HOME=xdg", "HF_HOME=~/home"}, "home/hub"), "Bearer from_file");
  EXPECT_EQ(tokenize({"HF_HOME=home", "HF_HUB_CACHE=own", "HF_TOKEN=given"}, "own"),
            "Bearer given");
  EXPECT_EQ(tokenize({"SCRATCH=s", "HF_HOME=$SCRATCH/hf"}, "s/hf/hub"), "");
  EXPECT_EQ(
      tokenize({"A=home", "HF_HUB_CACHE=~/${A}x$UNSET$", "HF_TOKEN_PATH=$A/token"}, "homex$UNSET$"),
      "Bearer from_file");
  EXPECT_THAT(storage.take_requests(), IsEmpty());

  EXPECT_EQ(run_with({"HF_HUB_OFFLINE=True"}, {triax_program(), "inspect", name}).status, 2);
  EXPECT_THAT(run_with({}, {triax_program(), "inspect", name}).out,
              HasSubstr("1 layers, hidden 8"));
  storage.take_requests();

  put("config.json", R"({"model_type": "bert"})");
  const Outcome outcome =
      run_with({"HF_HOME=unused"}, {triax_program(), "export", name, "--output", "x"});
  EXPECT_EQ(outcome.status, 2);
  EXPECT_THAT(outcome.err, HasSubstr("model_type = \"bert\" is not supported"));
  EXPECT_THAT(storage.take_requests(), IsEmpty());
}

TEST_F(Hub, SharesTheCacheWithPython) {
  SKIP_WITHOUT(torch_python());
  const auto python = [&](const std::string& offline) {
    const Outcome outcome =
        run_with({"HF_HUB_CACHE=cache", "HF_HUB_DISABLE_TELEMETRY=1", "HF_HUB_OFFLINE=" + offline},
                 {torch_python(), "-c",
                  "from huggingface_hub import hf_hub_download, scan_cache_dir\n"
                  "for file in ['config.json', 'tokenizer.json', 'model.safetensors']:\n"
                  "    print(len(open(hf_hub_download('owner/model', file)).read()))\n"
                  "print(scan_cache_dir().warnings)"});
    EXPECT_EQ(outcome.out, fmt::format("11\n14\n{}\n[]\n", weights.size())) << outcome.err;
  };
  find();
  python("1");
  remove_all(settings.cache);
  python("0");
  settings.offline = true;
  EXPECT_EQ(read_file(find() / "model.safetensors"), weights);
}

}  // namespace
}  // namespace triax::testing
