#include "base/fields.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "base/error.h"

namespace triax {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

struct Wheel {
  std::string name;
  std::optional<double> load;
};

void fields(FieldVisitor& visit, Wheel& c) {
  visit("name", c.name, required());
  visit("load", c.load, at_least(0));
}

struct Engine {
  enum class Fuel { petrol, diesel };
  Fuel fuel = Fuel::petrol;
  int64_t cylinders = 0;
  int64_t valves = 0;
  int glow_plugs = 1;
  int gears = 0;
};

void fields(FieldVisitor& visit, Engine& c) {
  visit("fuel", c.fuel, one_of({"petrol", "diesel"}), OnResume::fixed);
  visit("cylinders", c.cylinders, between(1, 16).required());
  visit("valves", c.valves, at_least(1).by_default(2.0 * c.cylinders));
  visit("glow_plugs", c.glow_plugs, only_if(c.fuel == Engine::Fuel::diesel, "needs diesel"));
  visit("gears", c.gears, at_least(1), OnResume::may_change);
}

void validate(const Config& table, const Engine& c) {
  if (c.valves < c.cylinders) table["valves"].refuse_value("is too few");
}

struct Car {
  std::array<double, 2> mix = {0.25, 3e-4};
  std::vector<Wheel> wheels;
  Engine engine;
  std::optional<Wheel> spare;
};

void fields(FieldVisitor& visit, Car& c) {
  visit("mix", c.mix, below_one());
  visit("wheels", c.wheels);
  visit("engine", c.engine);
  visit("spare", c.spare, {}, OnResume::may_change);
}

Car read_car(const std::string& text, Reading reading = Reading::whole, Car car = {}) {
  read_table(Config::parse(text, "car.toml"), car, reading);
  return car;
}

std::string write_car(Car car) { return settings_toml(list_settings(fields_of(car))); }

TEST(Fields, ListsTheKeysOfTablesThatAreNotSet) {
  Car car;
  EXPECT_THAT(list_keys(fields_of(car)),
              ElementsAre("mix", "wheels.name", "wheels.load", "engine.fuel", "engine.cylinders",
                          "engine.valves", "engine.glow_plugs", "engine.gears", "spare.name",
                          "spare.load"));
}

TEST(Fields, WritesWhatIsSetWithItsDefaultsAndReadsItBack) {
  const std::string text = write_car(read_car("wheels = { name = 'a' }\nengine.cylinders = 3"));
  EXPECT_EQ(text, R"(mix = [0.25, 0.0003]
wheels = [
  { name = "a" },
]

[engine]
fuel = "petrol"
cylinders = 3
valves = 6
)");
  EXPECT_EQ(write_car(read_car(text)), text);
}

TEST(Fields, RefusalsNameTheLineAndTheKey) {
  const std::pair<const char*, const char*> cases[] = {
      {"", "car.toml: engine.cylinders is required"},
      {"engine.cylinders = 17", "car.toml:1: engine.cylinders = 17 must be at most 16"},
      {"mix = [0, 1]", "mix = 1 must be below 1"},
      {"mix = 0", "must be two numbers, such as [0.25, 0.0003]"},
      {"[engine]\ncylinders = 2\nglow_plugs = 2", "car.toml:3: engine.glow_plugs = 2 needs diesel"},
      {"engine = { cylinders = 2, valves = 1 }", "engine.valves = 1 is too few"},
      {"engine.cylinders = 1\n[spare]", "spare.name is required"}};
  for (const auto& refused : cases) {
    EXPECT_THAT([&] { read_car(refused.first); },
                ThrowsMessage<InputError>(HasSubstr(refused.second)));
  }
}

TEST(Fields, AnOverlayKeepsAbsentKeysAndAStoredFileHasNoLimits) {
  const Car stored = read_car("engine = { cylinders = 20, valves = 21 }", Reading::stored);
  const Engine engine = read_car("engine.gears = 5", Reading::overlay, stored).engine;
  EXPECT_EQ(std::tuple(engine.cylinders, engine.valves, engine.gears), std::tuple(20, 21, 5));
}

TEST(Fields, ATableThatMayChangeFreesItsKeys) {
  Car car = read_car("engine = { cylinders = 1, gears = 2 }\nspare.name = 'b'");
  std::map<std::string, OnResume> rules;
  for (const Setting& setting : list_settings(fields_of(car)))
    rules[setting.key] = setting.on_resume;
  EXPECT_EQ(rules["engine.fuel"], OnResume::fixed);
  EXPECT_EQ(rules["engine.valves"], OnResume::must_match);
  EXPECT_EQ(rules["engine.gears"], OnResume::may_change);
  EXPECT_EQ(rules.at("spare.name"), OnResume::may_change);
}

}  // namespace
}  // namespace triax
