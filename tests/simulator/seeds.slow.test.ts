import { scenarioOf } from "./scenario";
import { trial } from "./trial";

test.each([
  ["a checkpoint that the host could not write is not taken for expired events", 547],
  ["nor is it after a worker has died between batches", 200020],
  ["a message that promotion hands back in a pool gets its ticket again", 200466],
  ["small batches behind a checkpoint that was set back repeat nothing, and keep their waits", 2497],
  ["a redrive that the broker does not take leaves its id poisoned", 301620],
  ["an old burst of bad events does not open a breaker once its successes are forgotten", 306540],
  ["failing keys are not forgotten while their messages wait behind slots that hang", 306644],
  ["a pool that runs out of work does not spend the broker's credits on peeks", 400315],
  ["long jobs are not taken for quick ones because they were refused at first", 451824],
  ["nor are those of fifty keys", 403525],
  ["two former owners that each set a checkpoint back repeat nothing", 403786],
  ["nor do two former owners of which only the first gets to write its checkpoint", 700787],
  ["what was fed as quick polls is parked again once those jobs turn out to be long", 453986],
  ["a key goes on as soon as each of twenty Retry-Afters ends", 500272],
  ["an event that was skipped does not hold its partition again after a crash", 520967],
  ["a message that ends while its app is stopping has its outcome recorded", 720561],
  ["slots are kept full although slow start has made the jobs look long", 701464],
  ["replaced messages do not use up a pool's rate", 701353],
  ["a redrive whose mark is written with no answer leaves its id poisoned", 701259],
  ["a Retry-After outlives an instance that is scaled in just after it", 905363],
  ["three refusals among many polls do not pause a tier's rate", 905284],
  ["a large message that expires while it is parked is not said to have used its attempts", 901595],
  ["a ticket whose message another has bought finds that one's message", 902140],
  ["an id whose two copies are redriven is poisoned again, whichever fails last", 452150],
])("%s", async (_what, seed) => {
  const { broken } = await trial(scenarioOf(seed));
  expect([...broken]).toEqual([]);
});
