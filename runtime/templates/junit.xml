<?xml version="1.0" encoding="UTF-8"?>
{%- let errors = futility.iter().count() %}
<testsuites name="spandrel" tests="{{ alarms.len() + 1 }}" failures="{{ failures }}" errors="{{ errors }}" time="{{ seconds }}">
  <testsuite name="{{ program }}" tests="{{ alarms.len() + 1 }}" failures="{{ failures }}" errors="{{ errors }}" skipped="{{ known }}" time="{{ seconds }}">
    <testcase classname="{{ program }}" name="the campaign reaches the program's input" time="{{ seconds }}">
      {%- if let Some(cause) = futility %}
      <error type="inconclusive" message="{{ cause }}"/>
      {%- endif %}
      <system-out>{{ status }}</system-out>
    </testcase>
    {%- for raised in alarms %}
    <testcase classname="{{ program }}" name="{{ raised.summary }} ({{ raised.id }})" time="0"
      {%- if let Some(place) = raised.place() %} file="{{ self::markup_text(place.file) }}" line="{{ place.line }}"{% endif %}>
      {%- if raised.is_known %}
      <skipped message="listed in --known"/>
      {%- else if !raised.is_fixed %}
      <failure type="{{ raised.kind }}" message="{{ raised.summary }}">{{ raised.details() }}</failure>
      {%- endif %}
      <system-err>{{ raised.stderr }}</system-err>
    </testcase>
    {%- endfor %}
  </testsuite>
</testsuites>
