<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="spandrel">
  {%- for suite in suites %}
  <testsuite name="{{ suite.function }}" tests="{{ suite.tests.len() + 1 }}" failures="{{ suite.failures() }}" errors="0" skipped="{{ suite.reasons.len().min(1) }}">
    <testcase classname="{{ suite.function }}" name="the search is complete">
      {%- if !suite.reasons.is_empty() %}
      <skipped message="{{ suite.reasons.join("; ") }}"/>
      {%- endif %}
      <system-out>{{ suite.summary }}</system-out>
    </testcase>
    {%- for test in suite.tests %}
    <testcase classname="{{ suite.function }}" name="{{ test.name }}">
      {%- if let Some(failure) = test.failure %}<failure message="{{ failure }}"/>{% endif %}
      {%- if !test.goals.is_empty() %}<system-out>{{ test.goals.join("\n") }}</system-out>{% endif -%}
    </testcase>
    {%- endfor %}
  </testsuite>
  {%- endfor %}
</testsuites>
