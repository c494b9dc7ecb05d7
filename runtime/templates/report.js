const FIRST_FUNCTIONS = 25;
const [search, trait, more] = ["name", "trait", "more"].map((id) => document.getElementById(id));
let limit = FIRST_FUNCTIONS;

function filter() {
  let matches = 0;
  for (const row of document.querySelectorAll(".function")) {
    const isNamed = row.querySelector("code").textContent.toLowerCase().includes(search.value.toLowerCase());
    row.hidden = !(isNamed && row.classList.contains(trait.value)) || ++matches > limit;
  }
  more.hidden = matches <= limit;
  more.textContent = `Show all ${matches} functions`;
}

search.addEventListener("input", filter);
trait.addEventListener("change", filter);
more.addEventListener("click", () => {
  limit = Infinity;
  filter();
});
for (const link of document.querySelectorAll("[data-trait]")) {
  link.addEventListener("click", () => {
    trait.value = link.dataset.trait;
    filter();
  });
}
filter();
