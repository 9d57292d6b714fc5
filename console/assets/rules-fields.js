// Every rule of a board, as the form offers it and as summaries name it.
//
// A field has the path of its value in a definition, a label, and one of these: `options`, `isFlag`, the `form` of its
// text, or the `rows` of a list. A draft holds each field's text by its path.
//
//   when(draft)     says whether the field applies. One that does not is left out of the definition.
//   isFixed(stored) says that a board with scores and that definition cannot change it. It may also be true.

export const forms = {
  text: {},
  whole: { pattern: /^\d{1,9}$/, example: "a whole number like 3", toValue: Number },
  number: { pattern: /^-?\d+(\.\d+)?$/, example: "a number like 2 or 0.5" },
  score: { pattern: /^-?(\d+:){0,2}\d+(\.\d+)?$/, example: "a number like 1500 or 0.5" },
  duration: { pattern: /^(\d+(\.\d+)?(ms|[smhd]))+$/, example: "a duration like 90s, 5m or 7d" },
  clock: { pattern: /^\d\d?:\d\d(:\d\d)?$/, example: "a time of day like 04:00" },
  moment: { pattern: /^\d{4}-\d\d-\d\dT/, example: "a date and a time", isMoment: true },
};

// custom stands for a calendar whose `every` is a duration.
export const custom = "custom";

const orders = [
  ["desc", "Highest first"],
  ["asc", "Lowest first"],
];
const units = [
  ["", "Numbers"],
  ["duration", "Times, like 1:23.456"],
];
const calendars = ["hour", "day", "week", "month", "year"];
const weekdays = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];
const capitalized = (word) => word[0].toUpperCase() + word.slice(1);

const hasOneColumn = (draft) => draft.columns.length === 0;
const hasReset = (draft) => draft["reset.every"] !== "";
const hasLeague = (draft) => hasReset(draft) && draft["league.tiers"].length > 0;
const isRegionalWithoutTime = (stored) => !stored.global && !stored.reset && !stored.window;
const cannotGainReset = (stored) => !isRegionalWithoutTime(stored);

// calendarFields describes reset or snapshots.
function calendarFields(rule, label, choices, isFixed) {
  const every = (draft) => draft[rule + ".every"];
  const options = [...choices, ...calendars.map((unit) => [unit, "Every " + unit]), [custom, "After a fixed time"]];
  return [
    { path: rule + ".every", label, options },
    {
      path: rule + ".length",
      label: "Length",
      form: forms.duration,
      isRequired: true,
      when: (draft) => every(draft) === custom,
    },
    {
      path: rule + ".timezone",
      label: "Time zone",
      form: forms.text,
      placeholder: "UTC",
      list: "zones",
      when: (draft) => calendars.includes(every(draft)),
    },
    {
      path: rule + ".time",
      label: "Time of day",
      form: forms.clock,
      placeholder: "00:00",
      when: (draft) => calendars.slice(1).includes(every(draft)),
    },
    {
      path: rule + ".weekday",
      label: "First day",
      options: weekdays.map((day, i) => [i === 0 ? "" : day, capitalized(day)]),
      when: (draft) => every(draft) === "week",
    },
  ].map((field) => ({ ...field, isFixed }));
}

const ranking = [
  { path: "order", label: "Order", options: orders, when: hasOneColumn, isFixed: true },
  {
    path: "ties",
    label: "Among equal scores",
    options: [
      ["latest", "The latest first"],
      ["earliest", "The earliest first"],
    ],
    isFixed: true,
  },
  {
    path: "decimals",
    label: "Decimals",
    form: forms.whole,
    placeholder: "3",
    hint: "0 to 9. With scores, only a plain regional board can get more.",
    when: hasOneColumn,
    isFixed: cannotGainReset,
  },
  { path: "unit", label: "Scores are", options: units, when: hasOneColumn },
  {
    path: "rounding",
    label: "Excess decimals",
    options: [
      ["", "Are refused"],
      ["nearest", "Are rounded"],
    ],
  },
  {
    path: "entity",
    label: "Entity",
    form: forms.text,
    placeholder: "member",
    hint: "What its ids stand for, such as guild. It can be set once.",
    isFixed: (stored) => stored.entity,
  },
  {
    path: "global",
    label: "Across regions",
    options: [
      ["", "This region only"],
      ["sum", "Sum of the regions"],
      ["best", "Best of the regions"],
      ["latest", "Latest region"],
    ],
    hint: "It can be set once.",
    isFixed: (stored) => stored.global,
  },
  {
    path: "columns",
    label: "Columns",
    noun: "column",
    hint: "To rank by 2 to 16 scores, one after the other.",
    isFixed: true,
    rows: [
      { path: "name", label: "Name", form: forms.text, isRequired: true },
      { path: "order", label: "Order", options: orders },
      { path: "decimals", label: "Decimals", form: forms.whole, placeholder: "3" },
      { path: "unit", label: "Scores are", options: units },
    ],
  },
  {
    path: "segments",
    label: "Segments",
    noun: "segment",
    shape: "names",
    hint: "Such as country or guild. With scores, a regional board can only gain further ones.",
    isFixed: (stored) => stored.global,
    rows: [{ path: "name", label: "Name", form: forms.text, isRequired: true }],
  },
];

const periods = [
  ...calendarFields(
    "reset",
    "Starts afresh",
    [
      ["", "Never"],
      ["manual", "When somebody ends a period"],
      ["once", "One tournament"],
    ],
    cannotGainReset,
  ),
  ...[
    {
      path: "reset.start",
      label: "Start, in UTC",
      form: forms.moment,
      when: (draft) => [custom, "once"].includes(draft["reset.every"]),
    },
    {
      path: "reset.end",
      label: "End, in UTC",
      form: forms.moment,
      isRequired: true,
      when: (draft) => draft["reset.every"] === "once",
    },
    {
      path: "reset.grace",
      label: "Grace",
      form: forms.duration,
      placeholder: "5m",
      hint: "How long late scores are taken.",
      when: hasReset,
    },
    {
      path: "reset.review",
      label: "Review",
      form: forms.duration,
      hint: "How long voids and hides count after that.",
      when: hasReset,
    },
  ].map((field) => ({ ...field, isFixed: cannotGainReset })),
  { path: "attempts", label: "Attempts", form: forms.whole, hint: "Events that a member may send in a period." },
];

const league = [
  {
    path: "league.tiers",
    label: "Tiers",
    noun: "tier",
    shape: "names",
    hint: "The lowest first. A newcomer starts there.",
    when: hasReset,
    rows: [{ path: "name", label: "Name", form: forms.text, isRequired: true }],
  },
  { path: "league.size", label: "Members of a cohort", form: forms.whole, isRequired: true, when: hasLeague },
  { path: "league.promote", label: "How many go up", form: forms.whole, when: hasLeague },
  { path: "league.demote", label: "How many go down", form: forms.whole, when: hasLeague },
].map((field) => ({ ...field, isFixed: true }));

const rewards = [
  {
    path: "bands",
    label: "Bands",
    noun: "band",
    shape: "bands",
    hint: "An entry has the first that fits it.",
    rows: [
      { path: "name", label: "Name", form: forms.text, isRequired: true },
      {
        path: "by",
        label: "By",
        options: [
          ["top", "Ranks up to"],
          ["percent", "Top percent, up to"],
          ["min", "Scores of at least"],
          ["max", "Scores of at most"],
        ],
      },
      { path: "limit", label: "Limit", form: forms.score, isRequired: true },
    ],
  },
  ...calendarFields("snapshots", "Ranks are recorded", [["", "Never"]]),
  {
    path: "snapshots.keep",
    label: "Snapshots to keep",
    form: forms.whole,
    placeholder: "30",
    when: (draft) => draft["snapshots.every"],
  },
];

const trending = [
  {
    path: "window.bucket",
    label: "Points fade in buckets of",
    form: forms.duration,
    hint: "Like 1m. Empty keeps points for good.",
    when: (draft) => !hasReset(draft),
    isFixed: true,
  },
  {
    path: "window.steps",
    label: "Steps",
    noun: "step",
    hint: "What a point is worth by its age. A last step without an age never ends.",
    when: (draft) => !hasReset(draft) && draft["window.bucket"].trim(),
    isFixed: true,
    rows: [
      { path: "upTo", label: "Up to the age of", form: forms.duration },
      { path: "weight", label: "Weight", form: forms.number, placeholder: "1" },
    ],
  },
  {
    path: "actions",
    label: "Actions",
    noun: "action",
    shape: "byName",
    hint: "A change applies to later events.",
    rows: [
      { path: "name", label: "Name", form: forms.text, isRequired: true, placeholder: "LIKE" },
      { path: "weight", label: "Weight", form: forms.number, isRequired: true },
      { path: "once", label: "Once for each user", isFlag: true },
    ],
  },
  {
    path: "boosts",
    label: "Boosts",
    noun: "boost",
    shape: "factors",
    hint: "An action with this tag is multiplied.",
    rows: [
      { path: "name", label: "Tag", form: forms.text, isRequired: true },
      { path: "factor", label: "Factor", form: forms.number, isRequired: true },
    ],
  },
];

const guard = [
  { path: "guard.min", label: "Least score", form: forms.score },
  { path: "guard.max", label: "Greatest score", form: forms.score },
  {
    path: "guard.maxDelta",
    label: "Largest step",
    form: forms.score,
    hint: "The most that one event may move a score.",
  },
  { path: "guard.eventsPerUserPerSecond", label: "Events a second", form: forms.whole, hint: "For each user." },
];

const access = [
  { path: "public", label: "Public", isFlag: true, hint: "Anybody may read it, without a key." },
  { path: "protected", label: "Protected", isFlag: true, hint: "It cannot be deleted or replaced." },
  { path: "maxAge", label: "Cache for", form: forms.duration, hint: "Like 5s." },
];

export const sections = [
  { title: "Ranking", fields: ranking },
  { title: "Periods", rule: "reset", fields: periods },
  { title: "League", rule: "league", fields: league },
  { title: "Rewards and movement", rule: "snapshots", fields: rewards },
  { title: "Trending", rule: "window", fields: trending },
  { title: "Guard", rule: "guard", fields: guard },
  { title: "Access", fields: access },
];

export const fields = sections.flatMap((section) => section.fields);

export const applies = (field, draft) => !field.when || Boolean(field.when(draft));
