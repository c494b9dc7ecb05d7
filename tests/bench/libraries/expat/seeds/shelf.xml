<?xml version="1.0"?>
<shelf size="2">
  <book id="a">Tides</book>
  <book id="b"/>
</shelf>
