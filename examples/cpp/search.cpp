// Enrols 20,000 signatures, then finds one of them again with half of its face hidden.
#include <facesig/facesig.h>

#include <iostream>
#include <random>

int main() {
  const facesig::Shape shape{/*patches=*/4, /*numbers=*/64};
  const std::size_t people = 20000, length = shape.patches * shape.numbers, wanted = 1234;

  std::mt19937 random(0);
  std::normal_distribution<float> noise;
  std::vector<float> features(people * length);  // in real use, from your face network
  for (float& number : features) number = noise(random);

  facesig::Gallery gallery(shape);
  const std::vector<std::int64_t> ids = gallery.add({people, features.data()});

  std::vector<float> probe(&features[wanted * length], &features[(wanted + 1) * length]);
  for (float& number : probe) number += noise(random);  // another photo of the same person
  const std::uint8_t visible[] = {1, 1, 0, 0};

  const facesig::Matches best = gallery.search({1, probe.data(), visible}, /*k=*/3).front();
  std::cout << "Searched " << gallery.size() << " with " << facesig::runtime().simd << '\n';
  for (const facesig::Match& match : best) {
    std::cout << "id " << match.id << " scores " << match.score << '\n';
  }
  return best.front().id == ids[wanted] ? 0 : 1;
}
